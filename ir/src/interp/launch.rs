//! Binds arguments and runs work-groups.

use std::cell::Cell;

use super::code::{Code, Register, Step};
use super::machine::{Machine, Stop, WorkItem};
use super::memory::{self, Home, Layout, MEMORY_LIMIT, Memory, Object, Pointer, cells};
use super::{Arg, Error, ErrorKind, Program};
use crate::{NdRange, SUB_GROUP_SIZE, Space, SubGroupOp, Type, eval};

/// A program's memory and first registers, with the arguments in them.
struct Bound<'a> {
    layout: Layout,
    constants: Vec<u8>,
    registers: Vec<u64>,
    buffers: Vec<&'a [Cell<u8>]>,
}

impl<'a> Bound<'a> {
    fn new(code: &Code, args: &[Arg<'a>]) -> Result<Self, Error> {
        let params = &code.root.params;
        if args.len() != params.len() {
            return Err(Error::invalid(format!(
                "'{}' takes {} arguments, not {}",
                code.name,
                params.len(),
                args.len()
            )));
        }
        let (layout, constants, registers) = (code.layout.clone(), code.constants.clone(), code.registers.clone());
        let mut bound = Self { layout, constants, registers, buffers: Vec::new() };
        let mut buffers = Vec::new();
        for (index, (&arg, &(register, ty))) in args.iter().zip(params).enumerate() {
            let known = code.param_names.get(index).filter(|name| !name.is_empty());
            let name = known.map_or_else(|| format!("argument {index}"), |name| format!("argument '{name}'"));
            match (arg, ty.space(), code.aggregate_bytes.get(index).copied().flatten()) {
                (Arg::Bytes(bytes), _, Some(size)) if bytes.len() == size as usize => {
                    let pointer = bound.layout.add(name, Space::Constant, size, 1)?;
                    bound.constants.extend(bytes);
                    bound.point(register, pointer);
                }
                (Arg::Bytes(bytes), None, _) if bound.set_value(register, ty, bytes) => {}
                (Arg::Local { bytes }, Some(Space::Local), _) => {
                    let pointer = bound.layout.add(name, Space::Local, bytes, 1)?;
                    bound.point(register, pointer);
                }
                (Arg::Buffer(cells), Some(Space::Global | Space::Constant), None) => {
                    buffers.push((cells, register, name))
                }
                (Arg::Null, Some(_), None) => {}
                _ => return Err(Error::invalid(format!("{name} of '{}' does not fit its parameter", code.name))),
            }
        }
        bound.place_buffers(buffers, code.variables.map(|index| params[index].0))?;
        Ok(bound)
    }

    fn point(&mut self, register: Register, pointer: Pointer) {
        self.registers[register as usize..][..2].copy_from_slice(&pointer);
    }

    /// Returns whether `bytes` has the size of the type, with or without a 3-vector's padding.
    fn set_value(&mut self, register: Register, ty: Type, bytes: &[u8]) -> bool {
        let (size, width) = (ty.scalar.bits(0).div_ceil(8) as usize, usize::from(ty.width));
        for (register, element) in self.registers[register as usize..][..width].iter_mut().zip(bytes.chunks(size)) {
            *register = memory::read(cells(&mut element.to_vec())) & eval::mask(ty.scalar.bits(0));
        }
        [width, width.next_power_of_two()].map(|count| count * size).contains(&bytes.len())
    }

    /// Buffers that overlap on the host get addresses that overlap in the same way. The others are placed in the
    /// order of the arguments, so that addresses do not depend on the host's. The `global` variables come
    /// first, so that pointers to them hold from launch to launch.
    fn place_buffers(
        &mut self,
        mut buffers: Vec<(&'a [Cell<u8>], Register, String)>,
        variables: Option<Register>,
    ) -> Result<(), Error> {
        buffers.sort_by_key(|(cells, ..)| cells.as_ptr());
        let mut clusters: Vec<(std::ops::Range<usize>, Vec<_>)> = Vec::new();
        for buffer in buffers {
            let start = buffer.0.as_ptr().addr();
            let end = start + buffer.0.len();
            match clusters.last_mut().filter(|(range, _)| start < range.end) {
                Some((range, members)) => {
                    range.end = range.end.max(end);
                    members.push(buffer);
                }
                None => clusters.push((start..end, vec![buffer])),
            }
        }
        clusters.sort_by_key(|(_, members)| {
            members.iter().map(|&(_, register, _)| (Some(register) != variables, register)).min()
        });
        for (range, members) in clusters {
            let base = self.layout.reserve_buffer(range.len() as u64)?;
            for (cells, register, name) in members {
                let address = base + (cells.as_ptr().addr() - range.start) as u64;
                let home = Home::Buffer(self.buffers.len());
                self.buffers.push(cells);
                let pointer = self.layout.insert(Object { name, address, bytes: cells.len() as u64, home });
                self.point(register, pointer);
            }
        }
        Ok(())
    }
}

/// Every index of a three-dimensional space, the first dimension fastest.
fn indices([width, height, depth]: [u64; 3]) -> impl Iterator<Item = [u64; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

pub fn run(program: &Program, range: &NdRange, args: &[Arg], cancelled: &mut dyn FnMut() -> bool) -> Result<(), Error> {
    let (code, size) = (&program.code, range.local.map(u64::from));
    if (0..3).any(|dimension| range.global[dimension].checked_rem(size[dimension]) != Some(0)) {
        return Err(Error::invalid("the local size does not divide the global size"));
    }
    let Bound { layout, mut constants, registers, buffers } = Bound::new(code, args)?;
    // Without barriers, each work-item finishes before the next starts, and they can all use one state.
    let resident = if code.has_barriers { size.into_iter().fold(1, u64::saturating_mul) } else { 1 };
    if resident.saturating_mul((layout.private_bytes + registers.len() * 8) as u64 + 1) > MEMORY_LIMIT {
        return Err(memory::over_limit(Space::Private));
    }
    let work_item = |_| WorkItem { registers: registers.clone(), next: 0, returns: Vec::new(), local_id: [0; 3] };
    let mut items: Vec<_> = (0..resident).map(work_item).collect();
    let (mut private, mut local) = (vec![0; layout.private_bytes * items.len()], vec![0; layout.local_bytes]);
    let (private, local, constants) = (cells(&mut private), cells(&mut local), cells(&mut constants));
    let memory = Memory { layout: &layout, private, local, constants, buffers: &buffers };
    let mut machine = Machine { program, range, group: [0; 3], fuel: 0, cancelled };
    for group in indices([0, 1, 2].map(|dimension| range.global[dimension] / size[dimension])) {
        machine.group = group;
        for (index, id) in indices(size).enumerate() {
            let item = &mut items[if code.has_barriers { index } else { 0 }];
            (item.next, item.local_id) = (code.root.entry, id.map(|id| id as u32));
            if !code.has_barriers {
                machine.resume(item, &memory)?;
            }
        }
        while code.has_barriers && run_to_barrier(&mut machine, &mut items, &memory)? == Stop::Barrier {}
    }
    Ok(())
}

/// Runs each sub-group of a group in turn. They must all stop at one barrier, or all finish.
fn run_to_barrier(machine: &mut Machine, items: &mut [WorkItem], memory: &Memory) -> Result<Stop, Error> {
    let mut first = None;
    for start in (0..items.len()).step_by(SUB_GROUP_SIZE as usize) {
        let members = start..items.len().min(start + SUB_GROUP_SIZE as usize);
        let stop = loop {
            let mut own = None;
            for index in members.clone() {
                let private = &memory.private[index * memory.layout.private_bytes..];
                let stop = machine.resume(&mut items[index], &Memory { private, ..*memory })?;
                expect_same(machine, (*own.get_or_insert(stop), &items[start]), (stop, &items[index]))?;
            }
            match own.unwrap_or(Stop::Finished) {
                Stop::Collective => exchange(&machine.program.code, &mut items[members.clone()]),
                stop => break stop,
            }
        };
        expect_same(machine, (*first.get_or_insert(stop), &items[0]), (stop, &items[start]))?;
    }
    Ok(first.unwrap_or(Stop::Finished))
}

fn expect_same(
    machine: &Machine,
    (first, leader): (Stop, &WorkItem),
    (stop, item): (Stop, &WorkItem),
) -> Result<(), Error> {
    if stop == first && (stop == Stop::Finished || (item.next, &item.returns) == (leader.next, &leader.returns)) {
        return Ok(());
    }
    let error = Error::new(ErrorKind::DivergentBarrier, "only some work-items of the group reach this barrier");
    let blames_leader = first == Stop::Barrier || stop == Stop::Finished;
    Err(machine.blame(if blames_leader { leader } else { item }, error))
}

/// Does the collective at which a sub-group has stopped.
fn exchange(code: &Code, members: &mut [WorkItem]) {
    let Step::Collective { op, to, a, b } = code.steps[members[0].next as usize - 1] else { return };
    if op == SubGroupOp::Barrier {
        return;
    }
    let operands: Vec<[u64; 2]> = members.iter().map(|item| [a, b].map(|at| item.registers[at as usize])).collect();
    let ballot = operands.iter().rev().fold(0, |bits, [active, holds]| bits << 1 | active & holds & 1);
    // Not zero, which would let a sum that reads a missing lane seem right.
    let word_of = |lane: u64| operands.get((lane % u64::from(SUB_GROUP_SIZE)) as usize).map_or(0xdead_beef, |it| it[0]);
    for ((lane, item), &[_, place]) in (0..).zip(members).zip(&operands) {
        item.registers[to as usize] = match op {
            SubGroupOp::Shuffle => word_of(place),
            SubGroupOp::ShuffleBy => word_of(lane + place),
            SubGroupOp::ShuffleXor => word_of(lane ^ place),
            SubGroupOp::Ballot => ballot,
            _ => (ballot != 0).into(),
        };
    }
}
