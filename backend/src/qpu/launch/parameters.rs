//! The values that a launch patches into the code.

use std::ops::Range;

use quadrille_ir::Query;
use quadrille_lanes::abi::{Extent, POINTER_ORIGIN, Parameter};

use super::{Arg, Launch};
use crate::pipeline::little_endian;

impl Launch<'_> {
    pub(crate) fn parameter(&self, parameter: Parameter) -> u32 {
        let range = &self.range;
        match parameter {
            Parameter::ArgBytes { arg, offset, bytes } => match self.args[arg as usize] {
                Arg::Bytes(value) => {
                    value.get(offset as usize..(offset + bytes) as usize).map_or(0, little_endian) as u32
                }
                _ => 0,
            },
            Parameter::ArgPointer(arg) => match self.args[arg as usize] {
                Arg::Buffer { address, .. } => address,
                _ => self.extent(Extent::Arg(arg)).start,
            },
            Parameter::Start(extent, addend) => self.extent(extent).start.wrapping_add_signed(addend),
            Parameter::End(extent, addend, multiple) => {
                self.extent(extent).end.wrapping_add_signed(addend) / multiple * multiple
            }
            Parameter::Lowest(extent, bytes) | Parameter::Highest(extent, bytes, _)
                if self.extent(extent).len() < bytes as usize =>
            {
                self.address(self.layout.harmless)
            }
            Parameter::Lowest(extent, _) => self.extent(extent).start,
            Parameter::Highest(extent, bytes, multiple) => (self.extent(extent).end - bytes) / multiple * multiple,
            Parameter::Harmless => self.address(self.layout.harmless),
            Parameter::Query(query, dimension) => {
                let d = usize::from(dimension);
                match query {
                    Query::GlobalOffset => range.offset[d] as u32,
                    Query::LocalSize => range.local[d],
                    Query::NumGroups => range.global[d] as u32 / range.local[d],
                    _ => range.global[d] as u32,
                }
            }
            Parameter::WorkDim => range.dimensions,
            Parameter::Contexts => self.address(self.layout.contexts.of(0)),
            Parameter::FirstCodeWord => self.address(self.layout.code),
            Parameter::LastCodeWord => self.address(self.layout.spills.of(0)) - 4,
            Parameter::TileStep(dimension) => {
                self.walk_digits(self.teams / self.kernel.tiling.abreast)[usize::from(dimension)]
            }
            Parameter::SkewedStep => self.skewed(self.teams),
            Parameter::TileLimit(d) => self.steps[usize::from(d)] * self.kernel.tiling.walk_unit(d.into()),
        }
    }

    pub(crate) fn extent(&self, extent: Extent) -> Range<u32> {
        let (start, bytes) = match extent {
            Extent::Arg(arg) => match (self.args[arg as usize], self.layout.args[arg as usize]) {
                (Arg::Buffer { address: 0, .. }, _) => (self.address(self.layout.harmless), 0),
                (Arg::Buffer { address, bytes }, _) => (address, bytes),
                (Arg::Bytes(bytes), offset) => (self.address(offset), bytes.len() as u32),
                (Arg::Local { bytes }, offset) => (POINTER_ORIGIN + offset, bytes),
            },
            Extent::Constants => (self.address(self.layout.constants), self.kernel.constants.bytes.len() as u32),
            Extent::Local => (POINTER_ORIGIN, self.layout.local_bytes),
            // The code keeps track of its arena.
            Extent::Arena => (0, 0),
            Extent::Private => (POINTER_ORIGIN, self.kernel.private_bytes),
            Extent::Everything => {
                let buffers = (0..).zip(self.args).filter(|(_, arg)| matches!(arg, Arg::Buffer { .. }));
                let fixed = self.address(self.layout.constants)..self.address(self.layout.harmless);
                let extents = buffers.map(|(arg, _)| self.extent(Extent::Arg(arg)));
                return extents.fold(fixed, |all, one| all.start.min(one.start)..all.end.max(one.end));
            }
        };
        start..start + bytes
    }
}
