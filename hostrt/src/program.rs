//! Programs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use quadrille_backend::pipeline::{self, Built, Lowering, Unit, variables};
use quadrille_backend::qpu::{self, object};
use quadrille_ir::opt::Tuning;
use quadrille_ir::{FloatEnv, FuncId, LaunchFacts, Module, Op, Query, link, printf};

use crate::kernel::Heritage;
use crate::sources::Sources;
use crate::sync::lock;
use crate::{Buffer, BuildOptions, Context, Error, Geometry, Kernel, LinkOptions, ProgramKind, Queue, Result, Source};

/// Compiled code, held as IR. Machine code is generated when a kernel is launched. Clones share it.
#[derive(Clone)]
pub struct Program(Arc<Shared>);

struct Shared {
    context: Context,
    built: Built,
    kernels: BTreeMap<String, (FuncId, OnceLock<Kernel>)>,
    binary: OnceLock<Vec<u8>>,
    /// What an ELF object brought: code for any launch.
    generic_code: Vec<qpu::Kernel>,
    launch_log: Arc<Mutex<String>>,
    /// Empty unless lines are profiled.
    sources: Arc<Sources>,
    /// The `global` variables, once a kernel has been asked for.
    variables: Mutex<Option<Buffer>>,
}

impl Program {
    /// Builds OpenCL C or SPIR-V, with the options of `clBuildProgram`.
    pub fn build(context: &Context, source: impl AsRef<[u8]>, options: &str) -> Result<Self> {
        Self::build_source(context, &Source::new(source.as_ref()), &BuildOptions::parse_line(options)?)
    }

    pub fn build_source(context: &Context, source: &Source, options: &BuildOptions) -> Result<Self> {
        check_options(context, options)?;
        Self::new(
            context,
            pipeline::build_source(source, options, &context.device().info().profile)?,
            Vec::new(),
            kept(context, source),
        )
    }

    /// Compiles without linking.
    pub fn compile(context: &Context, source: &Source, options: &BuildOptions) -> Result<Self> {
        check_options(context, options)?;
        Self::new(
            context,
            pipeline::compile(source, options, &context.device().info().profile)?,
            Vec::new(),
            kept(context, source),
        )
    }

    /// Joins objects and libraries into a library or an executable.
    pub fn link(context: &Context, inputs: &[&Self], options: LinkOptions) -> Result<Self> {
        inputs.iter().try_for_each(|input| context.expect_same(&input.0.context))?;
        let units: Vec<_> = inputs.iter().map(|input| &input.0.built.unit).collect();
        let sources = Sources::joined(inputs.iter().map(|input| &*input.0.sources));
        Self::new(context, Built { unit: pipeline::link(&units, options)?, log: String::new() }, Vec::new(), sources)
    }

    /// An executable from IR. Builtins that it declares are linked.
    pub fn from_module(context: &Context, module: Module) -> Result<Self> {
        quadrille_ir::verify(&module).map_err(|error| Error::Binary(error.to_string()))?;
        let profile = pipeline::Profile { pointer_bits: module.pointer_bits, ..context.device().info().profile };
        let object = Unit {
            module,
            kind: ProgramKind::Object,
            profile,
            relaxed_math: false,
            has_arg_info: false,
            allows_partial_groups: false,
        };
        Self::from_unit(context, object.into_executable()?)
    }

    /// Whether the bytes start as a binary does, and so are neither source nor SPIR-V.
    pub fn is_binary(bytes: &[u8]) -> bool {
        object::is_object(bytes) || Unit::is_binary(bytes)
    }

    /// Loads what [`Program::binary`] returned, or an object from `quadrille compile`.
    pub fn from_binary(context: &Context, bytes: &[u8]) -> Result<Self> {
        let invalid = |error: &dyn std::error::Error| Error::Binary(error.to_string());
        pipeline::guarded(|| {
            if !object::is_object(bytes) {
                return Self::from_unit(context, Unit::from_bytes(bytes).map_err(|error| invalid(&error))?);
            }
            let object::Object { unit, kernels } = object::load(bytes).map_err(|error| invalid(&error))?;
            Self::new(context, Built { unit, log: String::new() }, kernels, Sources::default())
        })
    }

    /// The same program, as if it had been built with `-cl-kernel-arg-info`.
    pub fn with_arg_info(&self) -> Result<Self> {
        let mut built = self.0.built.clone();
        built.unit.has_arg_info = true;
        Self::new(&self.0.context, built, self.0.generic_code.clone(), Sources::joined([&*self.0.sources].into_iter()))
    }

    fn from_unit(context: &Context, unit: Unit) -> Result<Self> {
        Self::new(context, Built { unit, log: String::new() }, Vec::new(), Sources::default())
    }

    fn new(context: &Context, built: Built, generic_code: Vec<qpu::Kernel>, sources: Sources) -> Result<Self> {
        if !context.device().info().profile.runs(&built.unit.profile) {
            return Err(Error::Binary("the program was compiled for another kind of device".into()));
        }
        let module = &built.unit.module;
        if context.settings().verify {
            quadrille_ir::verify(module).map_err(pipeline::BuildError::internal)?;
        }
        let runnable = module
            .kernels()
            .filter(|(_, kernel)| built.unit.kind == ProgramKind::Executable && kernel.name != variables::INITIALIZER);
        let kernels = runnable.map(|(id, kernel)| (kernel.name.clone(), (id, OnceLock::new()))).collect();
        Ok(Self(Arc::new(Shared {
            context: context.clone(),
            built,
            kernels,
            binary: OnceLock::new(),
            generic_code,
            launch_log: Arc::default(),
            sources: Arc::new(sources),
            variables: Mutex::default(),
        })))
    }

    pub fn kind(&self) -> ProgramKind {
        self.0.built.unit.kind
    }

    /// Whether it was built with `-cl-kernel-arg-info`. [`Kernel::params`] works either way.
    pub fn has_arg_info(&self) -> bool {
        self.0.built.unit.has_arg_info
    }

    /// The warnings of the build.
    pub fn log(&self) -> &str {
        &self.0.built.log
    }

    /// The rest of the build log: the errors of generating code, which happens when a kernel is launched.
    pub fn launch_log(&self) -> String {
        lock(&self.0.launch_log).clone()
    }

    /// The program in a versioned form that any device of the same profile loads.
    pub fn binary(&self) -> &[u8] {
        self.0.binary.get_or_init(|| self.0.built.unit.to_bytes())
    }

    /// The kernels of an executable, in the order of the source.
    pub fn kernel_names(&self) -> Vec<&str> {
        let names = self.0.built.unit.module.kernels().map(|(_, kernel)| kernel.name.as_str());
        names.filter(|&name| self.0.kernels.contains_key(name)).collect()
    }

    /// How many dimensions a kernel's results can depend on: one more than the highest whose ids it uses.
    pub fn dimensions(&self, name: &str) -> Result<usize> {
        let (id, _) = self.0.kernels.get(name).ok_or_else(|| Error::NoKernel(name.into()))?;
        let mut module = link::extract(&self.0.built.unit.module, &[*id]);
        printf::lower(&mut module);
        let (float_env, tuning, supports) = (FloatEnv::IEEE, Tuning::default(), |_, _, _| true);
        let lowering = Lowering { float_env, tuning, supports, split_elements: false, scalarize: true, verify: false };
        let optimized =
            pipeline::guarded(|| pipeline::prepare(&module, FuncId::from_u32(0), &LaunchFacts::default(), &lowering))?;
        let ops = optimized.module.functions.values().flat_map(|it| it.live_values().map(|value| it.values[value].op));
        let used = ops.filter_map(|op| match op {
            Op::Query(Query::GlobalId | Query::LocalId | Query::GroupId, dimension) => Some(dimension),
            _ => None,
        });
        Ok(usize::from(used.max().unwrap_or(0)) + 1)
    }

    /// Every call for one name shares the code that launches have generated.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let (id, kernel) = self.0.kernels.get(name).ok_or_else(|| Error::NoKernel(name.into()))?;
        if let Some(kernel) = kernel.get() {
            return Ok(kernel.clone());
        }
        let extracted = self.extract(*id, self.variables()?)?;
        Ok(kernel.get_or_init(|| extracted).clone())
    }

    /// The size of its program-scope `global` variables.
    pub fn variable_bytes(&self) -> u64 {
        variables::Layout::of(&self.0.built.unit.module).bytes
    }

    fn extract(&self, id: FuncId, variables: Option<Buffer>) -> Result<Kernel> {
        let Unit { ref module, allows_partial_groups, .. } = self.0.built.unit;
        let generic_code = self.0.generic_code.iter().find(|code| code.name == module.functions[id].name).cloned();
        let (launch_log, sources) = (self.0.launch_log.clone(), self.0.sources.clone());
        let heritage = Heritage { variables, allows_partial_groups, launch_log, sources };
        pipeline::guarded(|| Kernel::new(&self.0.context, module, id, generic_code, heritage))
    }

    fn variables(&self) -> Result<Option<Buffer>> {
        let (module, mut made) = (&self.0.built.unit.module, lock(&self.0.variables));
        let layout = variables::Layout::of(module);
        if made.is_none() && layout.bytes > 0 {
            let buffer = Buffer::new(&self.0.context, layout.bytes.try_into().unwrap_or(usize::MAX))?;
            for (offset, bytes) in layout.contents(module).filter(|(_, bytes)| bytes.iter().any(|&byte| byte != 0)) {
                buffer.write(offset as usize, bytes)?;
            }
            if let Some((id, _)) = module.kernels().find(|(_, kernel)| kernel.name == variables::INITIALIZER) {
                let launch = self.extract(id, Some(buffer.clone()))?.launch(&Geometry::new(&[1]), &[])?;
                Queue::new(&self.0.context)?.run(launch, &[])?;
            }
            *made = Some(buffer);
        }
        Ok(made.clone())
    }
}

fn kept(context: &Context, source: &Source) -> Sources {
    if context.settings().profile_lines { Sources::of(source) } else { Sources::default() }
}

fn check_options(context: &Context, options: &BuildOptions) -> Result<()> {
    if options.correctly_rounded_divide_sqrt && !context.device().info().rounds_to_nearest() {
        return Err(Error::Options("this device does not have -cl-fp32-correctly-rounded-divide-sqrt".into()));
    }
    Ok(())
}
