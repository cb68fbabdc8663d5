//! Who calls whom, and what a call may do.

use bitflags::bitflags;
use cranelift_entity::{EntityRef, SecondaryMap};

use super::Cfg;
use crate::{Flags, FuncId, Function, Inst, Module, Op, Space, SubGroupOp, Terminator, Value};

bitflags! {
    /// What an instruction may do apart from giving its result.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Effects: u8 {
        /// Global, constant and local memory are shared.
        const READS_SHARED = 1;
        const WRITES_SHARED = 2;
        const READS_PRIVATE = 4;
        const WRITES_PRIVATE = 8;
        /// It must happen, and what other work-items stored may be seen after it.
        const SYNCHRONIZES = 16;
        const BARRIER = 32;
        /// It prints, or may never return.
        const OBSERVABLE = 64;
        /// It involves the rest of the sub-group.
        const COLLECTIVE = 128;
    }
}

impl Effects {
    /// Whether the instruction must stay even if nothing uses its result.
    pub fn is_required(self) -> bool {
        !self.difference(Self::READS_SHARED | Self::READS_PRIVATE | Self::COLLECTIVE).is_empty()
    }

    fn reading(space: Option<Space>) -> Self {
        if space == Some(Space::Private) { Self::READS_PRIVATE } else { Self::READS_SHARED }
    }

    fn writing(space: Option<Space>) -> Self {
        if space == Some(Space::Private) { Self::WRITES_PRIVATE } else { Self::WRITES_SHARED }
    }
}

/// The instructions of the reachable blocks, in reverse postorder.
pub fn instructions<'a>(function: &'a Function, cfg: &'a Cfg) -> impl Iterator<Item = (Value, &'a Inst)> {
    cfg.order().iter().flat_map(|&block| &function.blocks[block].body).map(|&value| (value, &function.values[value]))
}

/// The functions that some roots reach.
pub struct CallGraph {
    /// Callees come first, as there is no recursion.
    pub order: Vec<FuncId>,
    /// The callee of each call in a function.
    pub callees: SecondaryMap<FuncId, Vec<FuncId>>,
    effects: Vec<Effects>,
}

impl CallGraph {
    pub fn new(module: &Module, roots: impl IntoIterator<Item = FuncId>) -> Self {
        let effects = vec![Effects::all() - Effects::BARRIER - Effects::COLLECTIVE; module.functions.len()];
        let mut graph = Self { order: Vec::new(), callees: SecondaryMap::new(), effects };
        let mut seen = vec![false; module.functions.len()];
        let mut stack: Vec<(FuncId, Option<Cfg>)> = roots.into_iter().map(|root| (root, None)).collect();
        while let Some((id, entered)) = stack.pop() {
            let function = &module.functions[id];
            if let Some(cfg) = entered {
                graph.order.push(id);
                if function.is_defined() {
                    graph.effects[id.index()] = graph.summarize(function, &cfg);
                }
            } else if !std::mem::replace(&mut seen[id.index()], true) {
                let cfg = Cfg::new(function);
                graph.callees[id] = instructions(function, &cfg).filter_map(|(_, inst)| inst.op.callee()).collect();
                stack.push((id, Some(cfg)));
                stack.extend(graph.callees[id].iter().map(|&callee| (callee, None)));
            }
        }
        graph
    }

    /// What a call to the function may do.
    pub fn of_function(&self, id: FuncId) -> Effects {
        self.effects.get(id.index()).copied().unwrap_or(Effects::all())
    }

    #[inline]
    pub fn of_inst(&self, function: &Function, inst: &Inst) -> Effects {
        let space = |operand: usize| function.type_of(inst.args[operand]).space();
        let effects = match inst.op {
            Op::Load { .. } => Effects::reading(space(0)),
            Op::Store { .. } | Op::Zero { .. } => Effects::writing(space(0)),
            Op::Copy { .. } => Effects::writing(space(0)) | Effects::reading(space(1)),
            Op::Atomic(_) => Effects::READS_SHARED | Effects::WRITES_SHARED | Effects::SYNCHRONIZES,
            Op::Barrier(_) => Effects::SYNCHRONIZES | Effects::BARRIER,
            Op::SubGroup(SubGroupOp::Barrier) => Effects::SYNCHRONIZES | Effects::COLLECTIVE,
            Op::SubGroup(_) => Effects::COLLECTIVE,
            Op::Fence(_) => Effects::SYNCHRONIZES,
            Op::Printf(_) => Effects::OBSERVABLE | Effects::READS_SHARED,
            Op::Call(callee) => self.of_function(callee),
            _ => return Effects::empty(),
        };
        if inst.flags.contains(Flags::VOLATILE) { effects | Effects::SYNCHRONIZES } else { effects }
    }

    fn summarize(&self, function: &Function, cfg: &Cfg) -> Effects {
        // A function that gets no private or constant pointer from outside touches only its own slots and tables.
        let imported = instructions(function, cfg)
            .filter(|(_, inst)| matches!(inst.op, Op::Load { .. } | Op::Cast(_) | Op::Call(_)))
            .map(|(_, inst)| &inst.ty);
        let spaces: Vec<Space> = imported.chain(&function.params).filter_map(|ty| ty.space()).collect();
        let (has_private, has_constant) = (spaces.contains(&Space::Private), spaces.contains(&Space::Constant));
        let mut effects = Effects::empty();
        for (_, inst) in instructions(function, cfg) {
            let is_table = matches!(inst.op, Op::Load { .. })
                && function.type_of(inst.args[0]).space() == Some(Space::Constant)
                && !has_constant;
            if !is_table {
                effects |= self.of_inst(function, inst);
            }
        }
        if !has_private {
            effects -= Effects::READS_PRIVATE | Effects::WRITES_PRIVATE;
        }
        // The library's loops end. A user's may not, and a kernel that never ends must not be made to.
        let returns =
            cfg.order().iter().any(|&block| matches!(function.blocks[block].terminator, Terminator::Return(_)));
        if !returns || (function.position.is_known() && cfg.has_cycles()) {
            effects |= Effects::OBSERVABLE;
        }
        effects
    }
}
