//! Images, which no later step knows of. `stdlib/cl/image.cl` has their builtins.
//!
//! To a front end an image is a pointer to its pixels, and a builtin asks for its format or size by calling a marker.
//! [`pass_fields`] turns each such field into an integer that travels with the pointer, from a hidden parameter of the
//! kernel. A launch then knows them as it knows any integer argument.
//!
//! The library's routines handle every format and sampler. Inlining one at each read, only to fold nearly all of it,
//! would take long and soon pass the inliner's limits. So they stay functions until [`specialize_routines`] has made
//! one copy for each set of constants, which folds once and is then small.

use cranelift_entity::SecondaryMap;
use quadrille_ir::{
    Block, FuncId, Function, ImageField, Inlining, Inst, KernelParam, Linkage, Module, Op, ParamKind, Role, Type,
    Value, link,
};
use rustc_hash::FxHashMap;

use super::BuildError;

const MARKER_PREFIX: &str = "__cl___field_of_image_";
const ROUTINE_PREFIX: &str = "__cl___image_";
/// Once the copies have this many values, the remaining calls go to the general routines.
const COPY_BUDGET: usize = 400_000;

/// For a whole program that has no recursion.
pub(super) fn pass_fields(module: &mut Module) -> Result<(), BuildError> {
    let is_marker = |function: &Function| function.name.starts_with(MARKER_PREFIX);
    if !module.functions.values().any(is_marker) {
        return Ok(());
    }
    let markers: SecondaryMap<_, _> = module.functions.iter().map(|(id, it)| (id, is_marker(it))).collect();
    let mut wanted = SecondaryMap::<FuncId, Vec<(usize, ImageField)>>::new();
    for id in link::callees_first(module, module.functions.keys()).unwrap_or_default() {
        let function = &mut module.functions[id];
        let concerns =
            |inst: &Inst| matches!(inst.op, Op::Call(callee) if markers[callee] || !wanted[callee].is_empty());
        if function.values.values().any(concerns) {
            let fields = Fields::new(function).resolve(&markers, &wanted);
            let name = &module.functions[id].name;
            let lost = || BuildError::new(format_args!("an image in '{name}' does not come from a kernel's parameter"));
            wanted[id] = fields.ok_or_else(lost)?;
        }
    }
    Ok(())
}

/// The fields of the images in one function.
struct Fields<'a> {
    function: &'a mut Function,
    known: FxHashMap<(Value, ImageField), Value>,
    /// The block and place of each block parameter.
    places: FxHashMap<Value, (Block, usize)>,
    /// The edges that lead to each block.
    entries: SecondaryMap<Block, Vec<(Block, usize)>>,
    /// New block parameters in the order of their making, each as its block, its image's place there and its field.
    added: Vec<(Block, usize, ImageField)>,
    /// New instructions, by the one that they follow.
    followers: SecondaryMap<Value, Vec<Value>>,
}

impl<'a> Fields<'a> {
    fn new(function: &'a mut Function) -> Self {
        *function = function.compacted();
        let (mut places, mut entries) = (FxHashMap::default(), SecondaryMap::<_, Vec<_>>::new());
        for (block, data) in &function.blocks {
            places.extend(data.params.iter().enumerate().map(|(place, &param)| (param, (block, place))));
            data.terminator.edges().iter().zip(0..).for_each(|(edge, index)| entries[edge.target].push((block, index)));
        }
        Self {
            function,
            known: FxHashMap::default(),
            places,
            entries,
            added: Vec::new(),
            followers: SecondaryMap::new(),
        }
    }

    /// Returns the parameters that the function has gained, each as the index of an image and a field.
    fn resolve(
        mut self,
        markers: &SecondaryMap<FuncId, bool>,
        wanted: &SecondaryMap<FuncId, Vec<(usize, ImageField)>>,
    ) -> Option<Vec<(usize, ImageField)>> {
        let mut answers = SecondaryMap::<Value, Option<Value>>::new();
        for value in self.function.values.keys() {
            let Inst { op: Op::Call(callee), args, .. } = self.function.values[value].clone() else { continue };
            if markers[callee] {
                let field = ImageField::ALL.get(self.function.as_constant(*args.get(1)?)? as usize)?;
                answers[value] = Some(self.field(args[0], *field)?);
            }
            for &(image, field) in &wanted[callee] {
                let field = self.field(args[image], field)?;
                self.function.values[value].args.push(field);
            }
        }
        let gained = self.fill_new_params()?;
        let answer = |value: Value| answers[value].unwrap_or(value);
        self.function.values.values_mut().flat_map(|inst| &mut inst.args).for_each(|arg| *arg = answer(*arg));
        for block in self.function.blocks.values_mut() {
            let kept = block.body.iter().filter(|&&value| answers[value].is_none());
            block.body = kept.flat_map(|value| [value].into_iter().chain(&self.followers[*value])).copied().collect();
            block.terminator.map_operands(answer);
        }
        Some(gained)
    }

    fn field(&mut self, image: Value, field: ImageField) -> Option<Value> {
        if let Some(&known) = self.known.get(&(image, field)) {
            return Some(known);
        }
        let Inst { op, args, .. } = self.function.values[image].clone();
        let value = match op {
            Op::Undef => self.function.undef(Type::I32),
            Op::Param => {
                let (block, place) = self.places[&image];
                self.added.push((block, place, field));
                self.function.add_param(block, Type::I32)
            }
            Op::Select => {
                let operands = [args[0], self.field(args[1], field)?, self.field(args[2], field)?];
                let select = self.function.values.push(Inst::new(op, Type::I32, &operands));
                self.followers[image].push(select);
                select
            }
            _ => return None,
        };
        self.known.insert((image, field), value);
        Some(value)
    }

    /// Gives each new block parameter its arguments, which may add more, and describes those of the entry.
    fn fill_new_params(&mut self) -> Option<Vec<(usize, ImageField)>> {
        let (mut gained, mut done) = (Vec::new(), 0);
        while let Some(&(block, place, field)) = self.added.get(done) {
            done += 1;
            for (from, index) in self.entries[block].clone() {
                let argument = self.field(self.function.blocks[from].terminator.edges()[index].args[place], field)?;
                self.function.blocks[from].terminator.edges_mut()[index].args.push(argument);
            }
            if block == Function::ENTRY {
                gained.push((place, field));
                self.function.params.push(Type::I32);
                if let Some(kernel) = &mut self.function.kernel {
                    let image = Some(&kernel.params[place]).filter(|param| matches!(param.role, Role::Image(..)))?;
                    let param = KernelParam::new(format!("{}_{}", image.name, field.name()), "int", ParamKind::Value);
                    kernel.params.push(KernelParam { role: Role::ImageField(place as u32, field), ..param });
                }
            }
        }
        Some(gained)
    }
}

/// For a tidy module, in whose kernel the known arguments are constants.
pub(super) fn specialize_routines(module: &mut Module, kernel: FuncId) {
    if !module.functions.values().any(is_routine) {
        return;
    }
    let (selectors, originals) = (selectors(module, kernel), module.functions.clone());
    let mut copies = FxHashMap::default();
    let (mut pending, mut copied) = (vec![kernel], 0);
    while let Some(id) = pending.pop() {
        for call in module.functions[id].live_values().collect::<Vec<_>>() {
            let caller = &module.functions[id];
            let Inst { op: Op::Call(callee), ref args, .. } = caller.values[call] else { continue };
            let constant = |&index: &usize| Some((index, caller.as_constant(args[index])?));
            let constants: Vec<_> =
                selectors[callee].iter().filter(|_| copied < COPY_BUDGET).filter_map(constant).collect();
            let copy = *copies.entry((callee, constants)).or_insert_with_key(|(_, constants)| {
                let mut copy = callee;
                if !constants.is_empty() {
                    copied += originals[callee].values.len();
                    copy = module.functions.push(with_constants(&originals[callee], constants));
                }
                pending.push(copy);
                copy
            });
            module.functions[id].values[call].op = Op::Call(copy);
        }
    }
}

fn is_routine(function: &Function) -> bool {
    function.name.starts_with(ROUTINE_PREFIX)
}

/// The indices of the parameters that are worth a copy: a routine's integers, and what is passed on to one of those.
fn selectors(module: &Module, kernel: FuncId) -> SecondaryMap<FuncId, Vec<usize>> {
    let mut selectors = SecondaryMap::<FuncId, Vec<usize>>::new();
    for id in link::callees_first(module, [kernel]).unwrap_or_default() {
        let function = &module.functions[id];
        let mut is_passed = SecondaryMap::<Value, bool>::new();
        for inst in function.live_values().map(|value| &function.values[value]) {
            if let Op::Call(callee) = inst.op {
                selectors[callee].iter().for_each(|&index| is_passed[inst.args[index]] = true);
            }
        }
        let params = function.blocks.get(Function::ENTRY).into_iter().flat_map(|entry| &entry.params).enumerate();
        let selects = |param: Value| is_passed[param] || is_routine(function) && function.type_of(param) == Type::I32;
        selectors[id] = params.filter(|&(_, &param)| selects(param)).map(|(index, _)| index).collect();
    }
    selectors
}

/// A copy that ignores the parameters with these indices, and has these constants for them.
fn with_constants(function: &Function, constants: &[(usize, u64)]) -> Function {
    let inlining = if is_routine(function) { Inlining::Always } else { function.inlining };
    let mut copy = Function { linkage: Linkage::Internal, inlining, kernel: None, ..function.clone() };
    for &(index, bits) in constants {
        let ignored = copy.values.push(Inst::new(Op::Param, Type::I32, &[]));
        let param = std::mem::replace(&mut copy.blocks[Function::ENTRY].params[index], ignored);
        copy.values[param].op = Op::Const(bits);
    }
    copy
}
