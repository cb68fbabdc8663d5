//! Carries a 64-bit block parameter in 32 bits where it fits.

use crate::analysis::Flow;
use crate::opt::context::Scope;
use crate::opt::edit::edge_mut;
use crate::{Builder, Cast, Function, Inst, Op, Type};

pub fn narrow_params(function: &mut Function, scope: &Scope) {
    let flow = Flow::new(function);
    let mut ranges = None;
    let mut plans = Vec::new();
    for &block in &flow.cfg.order()[1..] {
        for (index, &param) in
            function.blocks[block].params.iter().enumerate().filter(|(_, param)| function.type_of(**param) == Type::I64)
        {
            let range = ranges.get_or_insert_with(|| scope.ranges(function, &flow)).of(param);
            let extension = range
                .fits_signed(32)
                .then_some(Cast::SignExtend)
                .or(range.fits_unsigned(32).then_some(Cast::ZeroExtend));
            plans.extend(extension.map(|extension| (block, index, param, extension)));
        }
    }
    for (block, index, param, extension) in plans {
        let narrow = function.values.push(Inst::new(Op::Param, Type::I32, &[]));
        function.blocks[block].params[index] = narrow;
        function.values[param] = Inst::new(Op::Cast(extension), Type::I64, &[narrow]);
        function.blocks[block].body.insert(0, param);
        for edge in flow.edges_to(function, block) {
            let wide = edge_mut(function, edge).args[index];
            edge_mut(function, edge).args[index] = Builder::new(function, edge.0).cast(Cast::Truncate, Type::I32, wide);
        }
    }
}
