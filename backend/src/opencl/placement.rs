//! Decides which values get a variable, and where it is declared.

use cranelift_entity::{EntitySet, SecondaryMap};
use quadrille_ir::structured::{Region, Statement};
use quadrille_ir::{BinaryOp, Function, Op, Type, Value};

/// The most instructions in one expression.
const LONGEST_EXPRESSION: u32 = 6;

#[derive(Default)]
pub struct Placement {
    /// Pure values that are written where they are used.
    pub inlined: EntitySet<Value>,
    /// Values that are read after the loop that defines them, and so are declared before it.
    pub outlive_loop: EntitySet<Value>,
    pub uses: SecondaryMap<Value, u32>,
}

struct Placer<'a> {
    function: &'a Function,
    placement: Placement,
    /// The number of the region that defines each value.
    homes: SecondaryMap<Value, usize>,
    is_open: Vec<bool>,
    /// Values with a use that needs a variable.
    named: EntitySet<Value>,
}

impl Placement {
    pub fn new(function: &Function, tree: &Region) -> Self {
        let (homes, named) = (SecondaryMap::new(), EntitySet::new());
        let mut placer = Placer { function, placement: Self::default(), homes, is_open: Vec::new(), named };
        placer.region(tree, &[], None);
        let (mut this, mut sizes) = (placer.placement, SecondaryMap::<Value, u32>::new());
        tree.walk(&mut |statement| {
            let &Statement::Inst(value) = statement else { return };
            let inst = &function.values[value];
            let size = 1 + inst.args.iter().map(|&arg| sizes[arg]).sum::<u32>();
            let is_used_once = this.uses[value] == 1 && !placer.named.contains(value);
            if matches!(inst.op, Op::SlotAddr(_) | Op::GlobalAddr(_)) {
                this.inlined.insert(value);
            } else if inst.op.is_pure() && is_used_once && size <= LONGEST_EXPRESSION {
                this.inlined.insert(value);
                sizes[value] = if inst.op == Op::PtrAdd || matches!(inst.op, Op::Cast(_)) { size - 1 } else { size };
            }
        });
        this
    }
}

impl Placer<'_> {
    /// `params` and `repeat` are those of the loop whose body this is.
    fn region(&mut self, region: &Region, params: &[Value], repeat: Option<Value>) {
        let here = self.is_open.len();
        self.is_open.push(true);
        params.iter().for_each(|&param| self.homes[param] = here);
        for statement in &region.statements {
            match statement {
                Statement::Inst(value) => {
                    let repeats_operands = self.repeats_operands(*value);
                    self.function.values[*value].args.iter().for_each(|&arg| self.read(arg, here, repeats_operands));
                    self.homes[*value] = here;
                }
                Statement::If { condition, then, otherwise, results } => {
                    self.read(*condition, here, false);
                    self.region(then, &[], None);
                    self.region(otherwise, &[], None);
                    results.iter().for_each(|&result| self.homes[result] = here);
                }
                Statement::Loop { params, initial, body, repeat, .. } => {
                    initial.iter().for_each(|&value| self.read(value, here, false));
                    self.region(body, params, Some(*repeat));
                }
            }
        }
        repeat.into_iter().for_each(|repeat| self.read(repeat, here, false));
        // Parameters are assigned one by one, and no expression may see a mixture of two rounds.
        region.results.iter().for_each(|&result| self.read(result, here, params.len() > 1));
        self.is_open[here] = false;
    }

    fn read(&mut self, value: Value, region: usize, needs_name: bool) {
        self.placement.uses[value] += 1;
        if needs_name || self.homes[value] != region {
            self.named.insert(value);
        }
        if !self.is_open[self.homes[value]] {
            self.placement.outlive_loop.insert(value);
        }
    }

    /// Whether the instruction's text may have an operand more than once.
    fn repeats_operands(&self, value: Value) -> bool {
        use BinaryOp::*;
        let inst = &self.function.values[value];
        let is_in_pieces = |ty: Type, align: u16| ty.is_vector() || u32::from(align) < ty.bytes(64);
        match inst.op {
            Op::Binary(SDiv | UDiv | SRem | URem) => self.function.as_constant(inst.args[1]).is_none(),
            Op::Load { align } => is_in_pieces(inst.ty, align),
            Op::Store { align } => is_in_pieces(self.function.type_of(inst.args[1]), align),
            _ => false,
        }
    }
}
