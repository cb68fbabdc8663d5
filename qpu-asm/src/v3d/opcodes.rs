//! The opcode of each operation with its pack and unpacks. Decoding looks in the inverse of the same function.

use super::{Op, Pack, Unpack, Version};
use std::sync::OnceLock;

#[derive(Clone, Copy)]
pub struct Form {
    pub op: Op,
    pub pack: Pack,
    pub unpacks: [Unpack; 2],
}

/// An opcode, and the bits of [`super::layout::selector`] that no input uses.
pub type Code = (u32, u32);

pub fn nop(version: Version, alu: usize) -> Code {
    [(187, 0), if version == Version::V42 { (15, 32) } else { (14, 63) }][alu]
}

/// Each list is in the order of its codes.
const FLOAT_UNPACKS: [Unpack; 7] = {
    use Unpack::*;
    [Abs, None, Low, High, Saturate, SignedSaturate, Positive]
};
const HALF_UNPACKS: [Unpack; 5] = [Unpack::None, Unpack::FloatTwice, Unpack::LowTwice, Unpack::HighTwice, Unpack::Swap];
const INTEGER_UNPACKS: [Unpack; 5] =
    [Unpack::None, Unpack::UnsignedLow, Unpack::UnsignedHigh, Unpack::SignedLow, Unpack::SignedHigh];

fn index<T: PartialEq>(list: &[T], item: T) -> Option<u32> {
    list.iter().position(|listed| *listed == item).map(|index| index as u32)
}

impl Op {
    /// Whether the add ALU has it, and whether the mul ALU does.
    pub fn alus(self, version: Version) -> [bool; 2] {
        [0, 1].map(|alu| Form { op: self, pack: Pack::None, unpacks: [Unpack::None; 2] }.code(version, alu).is_some())
    }
}

impl Form {
    pub fn code(self, version: Version, alu: usize) -> Option<Code> {
        use Op::*;
        let (op, pack, [a, b]) = (self.op, self.pack as u32, self.unpacks);
        let is_old = version == Version::V42;
        let float = |unpack| index(&FLOAT_UNPACKS[..4], unpack);
        let pair = || Some(pack << 4 | float(a)? << 2 | float(b)?);
        let halves = || index(&HALF_UNPACKS, a).filter(|_| pack == 0);
        let whole = |opcode| Some((opcode, 0));
        let moves = [249, 14][alu];
        match (alu, op) {
            (0, FAdd | FAddNf) => whole(pair()?),
            (0, FSub) => whole(64 + pair()?),
            (0, FMin | FMax) => whole(128 + pair()?),
            (0, FCmp) if is_old || pack == 0 => whole(192 + pair()?),
            (0, VfPack) if pack == 0 && !self.unpacks.contains(&Unpack::Abs) => whole(48 + pair()?),
            (1, FMul) => whole(16 + pair()?),
            _ if b != Unpack::None => None,
            (0, VfMin) => whole(176 + halves()?),
            (0, VfMax) => whole(240 + halves()?),
            (1, VfMul) => whole(4 + halves()?),
            (1, FMov) if is_old => Some((14 + (pack >> 1), ((pack & 1) << 2 | float(a)?) << 3)),
            (_, FMov) if !is_old => Some((moves, index(&FLOAT_UNPACKS, a)? << 2 | pack)),
            (_, Mov) if !is_old && pack == 0 => Some((moves, index(&INTEGER_UNPACKS, a)? << 2 | 3)),
            (0, FRound | FTrunc | FFloor | FCeil | Fdx | Fdy | FToIn | FToIz | FToUz | FToC) => {
                // A conversion to an integer stands where its rounding would have a fourth pack.
                let (row, pack) = match index(&[FToIn, FToIz, FToUz, FToC], op) {
                    Some(row) => (pack == 0).then_some((row, 3))?,
                    None => (index(&[FRound, FTrunc, FFloor, FCeil, Fdx, Fdy], op)?, pack),
                };
                let unpack = float(a).filter(|_| a != Unpack::Abs)?;
                Some(match version {
                    Version::V42 => (241 + row / 2 + 4 * unpack, ((row % 2) << 2 | pack) << 3),
                    Version::V71 => (245 + row / 4, (row % 4) << 4 | unpack << 2 | pack),
                })
            }
            _ if pack != 0 || a != Unpack::None => None,
            _ => plain_code(version, alu, op),
        }
    }

    /// Of two operations that the order of the inputs tells apart, this gives the first.
    pub fn of(version: Version, alu: usize, (opcode, selector): Code) -> Option<Form> {
        static TABLES: [[OnceLock<Vec<Option<Form>>>; 2]; 2] = [const { [OnceLock::new(), OnceLock::new()] }; 2];
        TABLES[version as usize][alu].get_or_init(|| table(version, alu))[(opcode << 6 | selector) as usize]
    }
}

fn table(version: Version, alu: usize) -> Vec<Option<Form>> {
    let mut table = vec![None; 256 << 6];
    for &op in Op::ALL {
        let selectors = match (op.sources(), version) {
            (2, _) => 64,
            (1, Version::V42) => 8,
            _ => 1,
        };
        let unpacks = Unpack::ALL.iter().flat_map(|&a| FLOAT_UNPACKS[..4].iter().map(move |&b| [a, b]));
        for form in unpacks.flat_map(|unpacks| Pack::ALL.iter().map(move |&pack| Form { op, pack, unpacks })) {
            if let Some((opcode, selector)) = form.code(version, alu) {
                for entry in &mut table[(opcode << 6 | selector) as usize..][..selectors] {
                    entry.get_or_insert(form);
                }
            }
        }
    }
    table
}

/// For the operations that neither pack nor unpack.
fn plain_code(version: Version, alu: usize, op: Op) -> Option<Code> {
    use Op::*;
    const NEXT_OPCODE: Code = (1, 0);
    const NEXT_SELECTOR: Code = (0, 1);
    const NEXT_MUX_B: Code = (0, 8);
    /// The first code, the step, and the operations that follow one another from there.
    type Run = (Code, Code, &'static [Op]);
    const BOTH: [&[Run]; 2] = [
        &[
            ((56, 0), (4, 0), &[Add, Sub]),
            ((120, 0), NEXT_OPCODE, &[Min, Max, UMin, UMax, Shl, Shr, Asr, Ror]),
            ((181, 0), NEXT_OPCODE, &[And, Or, Xor, VAdd, VSub]),
            ((187, 1), NEXT_SELECTOR, &[Tidx, Eidx, Lr, VFla, VFlna, VFlb, VFlnb]),
        ],
        &[((1, 0), NEXT_OPCODE, &[Add, Sub, UMul24]), ((9, 0), NEXT_OPCODE, &[SMul24, MulTop])],
    ];
    const OLD: [&[Run]; 2] = [
        &[
            ((186, 0), NEXT_MUX_B, &[Not, Neg, FlaPush, FlbPush, FlPop, Recip, SetMsf, SetRevf]),
            ((187, 8), (0, 4), &[Fxcd, Fycd]),
            ((187, 11), (0, 4), &[Xcd, Ycd]),
            ((187, 16), NEXT_SELECTOR, &[Msf, Revf, Iid, SampId, BarrierId, TmuWt]),
            ((187, 23), NEXT_SELECTOR, &[FlaFirst, FlnaFirst]),
            ((188, 24), NEXT_MUX_B, &[Rsqrt, Exp, Log, Sin, Rsqrt2]),
            ((252, 0), NEXT_MUX_B, &[IToF]),
            ((252, 24), NEXT_MUX_B, &[Clz, UToF]),
        ],
        &[((15, 56), NEXT_MUX_B, &[Mov])],
    ];
    const NEW: [&[Run]; 2] = [
        &[
            ((186, 0), NEXT_SELECTOR, &[Not, Neg, FlaPush, FlbPush, FlPop, Clz, SetMsf, SetRevf]),
            ((187, 8), NEXT_SELECTOR, &[Xcd, Ycd, Msf, Revf, Iid, SampId, BarrierId, TmuWt]),
            ((187, 17), NEXT_SELECTOR, &[FlaFirst, FlnaFirst]),
            ((187, 32), (0, 4), &[Fxcd, Fycd]),
            ((188, 32), NEXT_SELECTOR, &[Recip, Rsqrt, Exp, Log, Sin, Rsqrt2, Ballot, BcastF, AllEq, AllFEq]),
            ((246, 32), (0, 4), &[IToF, UToF]),
            ((247, 0), NEXT_OPCODE, &[VPack, V8Pack]),
            ((250, 0), NEXT_OPCODE, &[V10Pack, V11fPack, RotQ, Rot, Shuffle]),
        ],
        &[
            ((14, 32), NEXT_SELECTOR, &[FToUnorm16, FToSnorm16, VfToUnorm8, VfToSnorm8]),
            ((14, 36), NEXT_SELECTOR, &[FUnpackUnormLo, FUnpackUnormHi, FUnpackSnormLo, FUnpackSnormHi]),
            ((14, 48), NEXT_SELECTOR, &[VfToUnorm10Lo, VfToUnorm10Hi]),
        ],
    ];
    let mut runs = BOTH[alu].iter().chain([OLD, NEW][version as usize][alu]);
    runs.find_map(|(first, step, ops)| index(ops, op).map(|nth| (first.0 + nth * step.0, first.1 + nth * step.1)))
}
