//! Local arrays that are read through caches which never see a store.
//!
//! The optimizer [promises](quadrille_ir::opt::arena_of) that a group never stores to a line of its arena after loading
//! from it. So each group gets an arena at addresses that this piece of the launch has not used. A team that has used
//! up its share yields, and the host clears the caches. An idle lane must not load a line that is still to be stored.

use quadrille_ir::analysis::{AccessFacts, Accesses, Object};
use quadrille_ir::structured::{Region, Statement};
use quadrille_ir::{FuncId, Global, Module, Op};
use quadrille_mir::Operand;

use crate::abi::{ContextWord, ROW_BYTES};
use crate::{Chip, Lowerer};

/// What the arenas of all teams may take, unless one each is more. Storing it takes 30 times as long as a yield.
const TOTAL_BYTES: u32 = 4 << 20;

#[derive(Clone, Copy)]
pub struct Arena {
    pub id: Global,
    pub bytes: u32,
    /// All its stores come before all its loads, so idle lanes may load any of it.
    pub is_filled_once: bool,
}

impl Arena {
    pub(crate) fn new(module: &Module, id: Global, kernel: FuncId, tree: &Region, accesses: &Accesses) -> Self {
        let arena = Self { id, bytes: module.globals[id].bytes, is_filled_once: true };
        // Whether each of a region's accesses is a load.
        let kinds = |region: &Region| {
            let mut kinds = Vec::new();
            region.walk(&mut |statement| {
                if let Statement::Inst(value) = *statement
                    && let op @ (Op::Load { .. } | Op::Store { .. }) = module.functions[kernel].values[value].op
                    && arena.holds(accesses.get(kernel, value))
                {
                    kinds.push(matches!(op, Op::Load { .. }));
                }
            });
            kinds
        };
        let mut is_filled_once = kinds(tree).is_sorted();
        tree.walk(&mut |statement| {
            if let Statement::Loop { body, .. } = statement {
                is_filled_once = is_filled_once && kinds(body).windows(2).all(|pair| pair[0] == pair[1]);
            }
        });
        Self { is_filled_once, ..arena }
    }

    pub(crate) fn holds(&self, access: &AccessFacts) -> bool {
        access.base.single() == Some(Object::Global(self.id))
    }
}

impl<C: Chip> Lowerer<'_, '_, C> {
    /// Takes the arena at `address` for the next of a team's groups, or starts over. Returns the one after it.
    pub(crate) fn take_arena(&mut self, arena: Arena, address: Operand, teams: u32, groups: Option<u64>) -> Operand {
        let stride = arena.bytes.max(1).next_multiple_of(ROW_BYTES);
        let most = u64::from((TOTAL_BYTES / teams / stride).max(1));
        let bytes = stride * groups.map_or(most, |groups| groups.min(most)) as u32;
        (self.program.findings.arena_bytes, self.arena) = (bytes, address);
        if groups.is_none_or(|groups| groups > most) {
            let first = self.context_word(ContextWord::Arena);
            let end = self.e.add_const(first, bytes);
            let is_spent = self.e.equal(address, end);
            let fork = self.begin_yield(is_spent);
            self.stop_team();
            self.e.end_if(fork, &[]);
            self.arena = self.e.select(is_spent, first, address);
        }
        self.e.add_const(self.arena, stride)
    }
}
