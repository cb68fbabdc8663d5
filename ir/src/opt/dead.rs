//! Removes what nothing needs: instructions, and block parameters that are unused or always hold one value.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::context::Scope;
use super::edit::Substitution;
use crate::analysis::Cfg;
use crate::{BinaryOp, Block, Function, Op, Terminator, Value};

/// Each edge into a reachable block, as the block that it leads to and its arguments.
fn incoming<'a>(function: &'a Function, cfg: &'a Cfg, block: Block) -> impl Iterator<Item = &'a [Value]> {
    let edges = cfg.predecessors(block).iter().flat_map(|&from| function.blocks[from].terminator.edges());
    edges.filter(move |edge| edge.target == block).map(|edge| &edge.args[..])
}

pub fn remove_dead_code(function: &mut Function, cfg: &Cfg, scope: &Scope) {
    let is_live = find_live(function, cfg, scope);
    let mut is_kept = SmallVec::<[bool; 32]>::new();
    for &block in cfg.order() {
        function.blocks[block].body.retain(|value| is_live[value.index()]);
        let params = &mut function.blocks[block].params;
        if block == Function::ENTRY || params.iter().all(|param| is_live[param.index()]) {
            continue;
        }
        is_kept.clear();
        is_kept.extend(params.iter().map(|param| is_live[param.index()]));
        params.retain(|param| is_live[param.index()]);
        for same in cfg.predecessors(block).chunk_by(|a, b| a == b) {
            for edge in function.blocks[same[0]].terminator.edges_mut().iter_mut().filter(|edge| edge.target == block) {
                let mut kept = is_kept.iter();
                edge.args.retain(|_| kept.next() == Some(&true));
            }
        }
    }
}

fn find_live(function: &Function, cfg: &Cfg, scope: &Scope) -> Vec<bool> {
    let mut is_live = vec![false; function.values.len()];
    let mut places = vec![(Function::ENTRY, 0u32); function.values.len()];
    let mut work = Vec::with_capacity(64);
    for &block in cfg.order() {
        let data = &function.blocks[block];
        for (index, param) in data.params.iter().enumerate() {
            places[param.index()] = (block, index as u32);
        }
        work.extend(
            data.body.iter().filter(|&&value| scope.graph.of_inst(function, &function.values[value]).is_required()),
        );
        if let Terminator::Branch(value, _) | Terminator::Return(Some(value)) = data.terminator {
            work.push(value);
        }
    }
    while let Some(value) = work.pop() {
        if std::mem::replace(&mut is_live[value.index()], true) {
            continue;
        }
        let inst = &function.values[value];
        if let Op::Param = inst.op {
            let (block, index) = places[value.index()];
            work.extend(incoming(function, cfg, block).map(|args| args[index as usize]));
        }
        work.extend(inst.args.iter().filter(|arg| !is_live[arg.index()]));
    }
    is_live
}

/// Replaces the uses of each parameter that always equals one other value. The parameter is then dead.
pub fn forward_params(function: &mut Function, cfg: &Cfg) {
    /// Each sweep sees through one more level of loops that pass a value on unchanged.
    const SWEEPS: usize = 8;
    let mut substitution = Substitution::default();
    let mut seen = FxHashMap::default();
    for _ in 0..SWEEPS {
        let mut changed = false;
        for &block in &cfg.order()[1..] {
            if function.blocks[block].params.is_empty() {
                continue;
            }
            seen.clear();
            for (index, &param) in function.blocks[block].params.iter().enumerate() {
                if substitution.resolve(param) != param {
                    continue;
                }
                let args = incoming(function, cfg, block).map(|args| substitution.resolve(args[index]));
                let args: SmallVec<[Value; 4]> = args.collect();
                let same = only_value(function, param, &args).unwrap_or_else(|| {
                    let key: SmallVec<[_; 4]> = args.iter().map(|&arg| relative_to(function, param, arg)).collect();
                    *seen.entry(key).or_insert(param)
                });
                if same != param {
                    substitution.insert(param, same);
                    changed = true;
                }
            }
        }
        if !changed {
            break;
        }
    }
    substitution.apply(function);
}

/// An argument, or what it adds to the parameter. Counters that start alike and step alike then compare equal.
fn relative_to(function: &Function, param: Value, arg: Value) -> (Value, bool) {
    match (function.values[arg].op, &function.values[arg].args[..]) {
        (Op::PtrAdd | Op::Binary(BinaryOp::Add), &[from, step]) if from == param => (step, true),
        _ => (arg, false),
    }
}

/// An undefined argument may be taken for a constant, but for no other value: that might not reach its edge.
fn only_value(function: &Function, param: Value, args: &[Value]) -> Option<Value> {
    let op = |value: Value| function.values[value].op;
    let mut others = args.iter().copied().filter(|&arg| arg != param);
    let first = others.clone().find(|&arg| op(arg) != Op::Undef).or(others.clone().next())?;
    let is_same = |arg| arg == first || (op(first).is_floating() && (op(arg) == op(first) || op(arg) == Op::Undef));
    others.all(is_same).then_some(first)
}
