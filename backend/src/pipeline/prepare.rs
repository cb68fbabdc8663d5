//! From a linked program to the one kernel that a back end translates.

use quadrille_ir::opt::{self, Context, Tuning};
use quadrille_ir::{FloatEnv, FuncId, LaunchFacts, Module, Op, Type, link, printf};

use super::{BuildError, guarded, images};

/// What a back end wants done to the IR.
#[derive(Clone, Copy, Debug)]
pub struct Lowering {
    pub float_env: FloatEnv,
    pub tuning: Tuning,
    /// Whether the target has an operation, given the types of its first operand and of its result.
    pub supports: fn(Op, Type, Type) -> bool,
    /// Lets the elements of a kernel in wide vectors become work-items.
    pub split_elements: bool,
    /// Leaves vectors only in loads, stores and signatures.
    pub scalarize: bool,
    /// Verifies the IR after every step.
    pub verify: bool,
}

/// An optimized kernel with all that it uses. It has no `Printf`, `Copy`, `Zero` or unsupported operation.
#[derive(Clone, Debug)]
pub struct Prepared {
    pub module: Module,
    pub kernel: FuncId,
    /// A launch must multiply its global size and offset in dimension 0 by this.
    pub split: u32,
    /// The facts, after that.
    pub facts: LaunchFacts,
}

pub fn prepare(
    program: &Module,
    kernel: FuncId,
    facts: &LaunchFacts,
    lowering: &Lowering,
) -> Result<Prepared, BuildError> {
    prepare_with(program, kernel, facts, lowering, printf::lower)
}

/// [`prepare`], for a target that has its own way with `Printf`.
pub(crate) fn prepare_with(
    program: &Module,
    kernel: FuncId,
    facts: &LaunchFacts,
    lowering: &Lowering,
    lower_printf: fn(&mut Module),
) -> Result<Prepared, BuildError> {
    let Lowering { float_env, tuning, supports, .. } = *lowering;
    let check = |module: &Module, step: &'static str| {
        quadrille_dump::after(step, || module);
        let verdict = if lowering.verify { quadrille_ir::verify(module) } else { Ok(()) };
        verdict.map_err(|error| BuildError::internal(format_args!("after {step}: {error}")))
    };
    guarded(|| {
        let mut module = link::extract(program, &[kernel]);
        let mut context = Context { float_env, tuning, supports, ..Context::new(FuncId::from_u32(0)) };
        quadrille_dump::after("link", || &module);
        lower_printf(&mut module);
        if opt::has_collectives(&module) {
            // These passes give work-items other neighbours, or know only the work-group's barriers.
            context.tuning = Tuning { regroups: false, forwards_local_arrays: false, ..context.tuning };
            opt::converge(&mut module, context.kernel);
            check(&module, "converge")?;
        }
        opt::specialize(&mut module, &context);
        opt::tidy(&mut module);
        check(&module, "tidy")?;
        opt::settle_floats(&mut module, &mut context)?;
        quadrille_dump::after("floats", || &module);
        context.facts = facts.clone();
        opt::specialize(&mut module, &context);
        images::specialize_routines(&mut module, context.kernel);
        check(&module, "specialize")?;
        let split = if lowering.split_elements { opt::split_elements(&mut module, &mut context)? } else { 1 };
        quadrille_dump::after("split", || &module);
        if lowering.scalarize {
            opt::scalarize(&mut module);
        }
        check(&module, "scalarize")?;
        opt::optimize(&mut module, &mut context)?;
        check(&module, "optimize")?;
        let mut had_copies = has_copies(&module);
        opt::expand_copies(&mut module);
        // Expanding may be what lets the work-items be regrouped, which happens once and brings divisions of its own.
        while opt::expand_unsupported(&mut module, &context, &mut quadrille_stdlib::import)?
            | std::mem::take(&mut had_copies)
        {
            check(&module, "expand")?;
            opt::optimize(&mut module, &mut context)?;
            check(&module, "optimize")?;
        }
        Ok(Prepared { module, kernel: context.kernel, split, facts: context.facts })
    })
}

fn has_copies(module: &Module) -> bool {
    module.functions.values().any(|function| {
        function.live_values().any(|value| matches!(function.values[value].op, Op::Copy { .. } | Op::Zero { .. }))
    })
}

impl From<opt::Error> for BuildError {
    fn from(error: opt::Error) -> Self {
        Self::new(error)
    }
}
