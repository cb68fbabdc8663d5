//! Real calls. A callee runs one batch under the caller's mask, and takes whatever else it needs as arguments.

use quadrille_ir::{FuncId, Function, Value};
use quadrille_mir::{self as mir, Op, Operand, Spread};

use super::{Item, Lowerer, ProgramBuilder, Words, words_in};
use crate::emit::{Clock, FALSE, Quantifier, ZERO};
use crate::fuel::Bill;
use crate::{Chip, Isa};

/// A callee that pays no more fuel than this, and never checks, is not worth handing the clock to.
const MAX_WAIVED: u64 = 5_000;

#[derive(Clone)]
pub(super) struct Signature {
    id: mir::FuncId,
    /// Which of the words that a caller could pass are used.
    takes: Vec<bool>,
    /// The clock follows the results.
    spends_fuel: bool,
    bill: Bill,
}

impl Item {
    fn words(self) -> impl Iterator<Item = Operand> {
        [self.global_id, self.local_id, self.group_id].into_iter().flatten().chain([self.private_base])
    }
}

impl<C: Chip> ProgramBuilder<'_, C> {
    fn signature(&mut self, callee: FuncId) -> Signature {
        if let Some(signature) = self.signatures.get(&callee) {
            return signature.clone();
        }
        let signature = Lowerer::new(self, callee).callee();
        self.signatures.insert(callee, signature.clone());
        signature
    }
}

impl<C: Chip> Lowerer<'_, '_, C> {
    /// Declares the inputs in the order that [`call`](Self::call) passes them.
    fn callee(mut self) -> Signature {
        let spread = self.item_spread();
        let [context, fuel, epoch] = [(); 3].map(|()| self.e.input(Spread::Uniform));
        let [mask, occupied] = [(); 2].map(|()| self.e.input(spread));
        let [global_id, local_id, group_id] = [(); 3].map(|()| [(); 3].map(|()| self.e.input(spread)));
        self.items = vec![Item { global_id, local_id, group_id, private_base: self.e.input(spread) }];
        (self.context, self.e.clock) = (context, Clock { fuel, epoch, ..Clock::START });
        (self.active.masks, self.occupied) = (vec![mask], vec![occupied]);
        for &param in &self.function.blocks[Function::ENTRY].params {
            let words = (0..words_in(self.function.type_of(param))).map(|_| self.e.input(spread)).collect();
            self.bind(param, vec![words]);
        }
        self.e.origin = self.program.site(self.function.position, 0);
        self.show_masks();

        self.region(&self.body.tree);

        let mut results: Vec<Operand> = self.body.tree.results.iter().flat_map(|&value| self.words(value, 0)).collect();
        let bill = self.e.bill();
        let spends_fuel = bill.has_check() || bill.paid > MAX_WAIVED;
        if spends_fuel {
            results.extend([self.e.clock.fuel, self.e.clock.epoch]);
        }
        let (id, takes) = self.program.add_function(self.e, results, spends_fuel);
        Signature { id, takes, spends_fuel, bill: bill.of_call(spends_fuel, &C::Isa::TARIFF) }
    }

    pub(super) fn call(&mut self, value: Value, callee: FuncId) {
        C::forget_memory(self);
        let signature = self.program.signature(callee);
        let inst = &self.function.values[value];
        let mut spreads = vec![self.item_spread(); words_in(inst.ty)];
        let skipped = vec![ZERO; spreads.len()];
        if signature.spends_fuel {
            spreads.extend([Spread::Uniform; 2]);
        }
        let batches = (0..self.batches()).map(|batch| {
            let mask = self.active.masks[batch];
            // A callee counts on having some work-item.
            if mask == FALSE {
                return Words::from_elem(ZERO, words_in(inst.ty));
            }
            self.check_fuel_if_due();
            let skip =
                (!self.e.is_inhabited(mask) && self.batches() > 1).then(|| self.e.begin_if(mask, Quantifier::Any));
            let implicit = [self.context, self.e.clock.fuel, self.e.clock.epoch, mask, self.occupied[batch]];
            let explicit = inst.args.iter().flat_map(|&arg| self.words(arg, batch));
            let offered = implicit.into_iter().chain(self.items[batch].words()).chain(explicit);
            let args = offered.zip(&signature.takes).filter_map(|(word, &taken)| taken.then_some(word)).collect();
            let mut results = self.e.effect_with(Op::Call { callee: signature.id, args }, &spreads);
            self.e.charge_call(signature.bill);
            if signature.spends_fuel {
                results.push(self.e.clock.own);
                self.e.clock = Clock::take(&mut results);
            }
            if let Some(fork) = skip {
                results = self.e.end_if_or(fork, results, &skipped);
            }
            Words::from_vec(results)
        });
        let batches = batches.collect();
        self.bind(value, batches);
    }
}
