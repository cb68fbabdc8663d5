//! The ALUs over sixteen lanes. Each common operation gets a loop of its own, which is vectorised.

use super::{Shared, Thread};
use crate::v3d::Rule;
use crate::v3d::error::{Checked, broken};
use crate::v3d::predecode::reg;
use crate::vector::{Reg, Vector, lanes};
use crate::{Memory, Stall};
use quadrille_qpu_asm::LANES;
use quadrille_qpu_asm::v3d::alu::{self, Unknowns};
use quadrille_qpu_asm::v3d::{Cond, Flag, Op, Pack, Unpack};

/// The lanes of which `$test` holds, as bits.
macro_rules! lane_bits {
    ($lane:ident => $test:expr) => {{
        let mut bits = 0u32;
        for $lane in 0..quadrille_qpu_asm::LANES {
            bits |= if $test { 1 << $lane } else { 0 };
        }
        bits as u16
    }};
}
pub(super) use lane_bits;

/// The quads that have any of these lanes.
#[inline(always)]
pub fn whole_quads(lanes: u16) -> u16 {
    let pairs = lanes | lanes >> 1;
    ((pairs | pairs >> 2) & 0x1111) * 15
}

fn bit(lanes: u16, lane: usize) -> u32 {
    u32::from(lanes) >> lane & 1
}

impl Thread {
    #[inline(always)]
    pub(super) fn compute(
        &mut self,
        op: Op,
        [out, a, b]: [Reg; 3],
        cond: Option<Cond>,
        shared: &mut Shared,
        memory: &mut Memory,
    ) -> Checked {
        let (registers, unknowns) = (&mut self.registers, shared.unknowns);
        macro_rules! each_lane {
            ($($variant:ident)*; $($rest:tt)*) => {
                match op {
                    $(Op::$variant if Op::$variant != Op::UMul24 || !self.has_multop => {
                        lanes!(registers[out], a = registers[a], b = registers[b] => {
                            alu::compute(Op::$variant, a, b, unknowns).unwrap_or(0)
                        });
                        if Op::$variant.uses_sfu() {
                            self.wait_for_sfu(shared);
                        }
                    })*
                    $($rest)*
                }
            };
        }
        each_lane! {
            FAdd FAddNf FSub FCmp FMul FMin FMax FMov FRound FTrunc FFloor FCeil FToIn FToIz FToUz IToF UToF
            VfPack VfMin VfMax VfMul VAdd VSub VPack V8Pack Add Sub Min Max UMin UMax Shl Shr Asr Ror And Or Xor
            UMul24 SMul24 Mov Not Neg Clz Recip Rsqrt Rsqrt2 Exp Log Sin;
            Op::MulTop => {
                (registers[reg::MULTOP[0]], registers[reg::MULTOP[1]]) = (registers[a], registers[b]);
                (registers[out], self.has_multop) = (registers[reg::JUNK], true);
            }
            Op::UMul24 => {
                let [first, second] = reg::MULTOP.map(|register| registers[register]);
                lanes!(registers[out], a = registers[a], b = registers[b], first = first, second = second => {
                    if (a == first) & (b == second) { a.wrapping_mul(b) } else { unknowns.junk }
                });
                self.has_multop = false;
            }
            Op::Rot => {
                registers[out] = registers[a].rotate(registers[b].0[0].wrapping_neg(), LANES);
                self.wait_for_sfu(shared);
            }
            Op::TmuWt => {
                registers[out] = registers[reg::JUNK];
                self.wait_for_stores(shared, memory);
            }
            _ => self.registers[out] = self.across_lanes(op, [a, b], cond, shared)?,
        }
        Ok(())
    }

    #[inline(always)]
    fn wait_for_sfu(&mut self, shared: &Shared) {
        self.wait_until(self.time + shared.caches.l2.costs.sfu, Stall::Instruction);
    }

    /// The rarer operations, which read other lanes or the thread's state.
    #[inline(never)]
    fn across_lanes(&mut self, op: Op, inputs: [Reg; 2], cond: Option<Cond>, shared: &mut Shared) -> Checked<Vector> {
        if op.uses_sfu() {
            self.wait_for_sfu(shared);
        }
        let [a, b] = inputs.map(|register| self.registers[register].0);
        let ([flag_a, flag_b, _], unknowns) = (self.flags, shared.unknowns);
        let counted = self.lanes_where(cond) & self.live;
        let first = a[counted.trailing_zeros() as usize % LANES];
        let all = |same: u16| Vector::splat((same & counted == counted).into());
        let in_halves = |lanes| Vector::from_fn(|lane| bit(lanes, lane) * 0x1_0001);
        let lowest = |lanes: u16| Vector::from_fn(|lane| bit(lanes & lanes.wrapping_neg(), lane));
        let slope = |step: usize| {
            Vector::from_fn(|lane| alu::compute(Op::FSub, a[lane | step], a[lane & !step], unknowns).unwrap_or(0))
        };
        Ok(match op {
            Op::Tidx => Vector::splat(self.index),
            Op::Eidx => Vector::from_fn(|lane| lane as u32),
            Op::Lr => Vector::splat(self.link),
            Op::BarrierId => shared.junk(),
            // Which of its four bits a live lane has is not known.
            Op::Msf => Vector::from_fn(|lane| bit(self.live, lane) * (unknowns.junk % 15 + 1)),
            Op::VFla => in_halves(flag_a),
            Op::VFlna => in_halves(!flag_a),
            Op::VFlb => in_halves(flag_b),
            Op::VFlnb => in_halves(!flag_b),
            Op::FlaFirst => lowest(flag_a),
            Op::FlnaFirst => lowest(!flag_a),
            Op::FlaPush => Vector::from_fn(|lane| (a[lane] << 2) + 3 * bit(flag_a, lane)),
            Op::FlbPush => Vector::from_fn(|lane| (a[lane] << 2) + 3 * bit(flag_b, lane)),
            Op::FlPop => {
                // Its name says that it sets flags, but no test shows which.
                self.flags[..2].fill_with(|| shared.noise.word() as u16);
                Vector::from_fn(|lane| alu::compute(op, a[lane], 0, unknowns).unwrap_or(0))
            }
            Op::Fdx => slope(1),
            Op::Fdy => slope(2),
            Op::RotQ => Vector::from_fn(|lane| a[lane & !3 | lane.wrapping_add(b[lane & !3] as usize) & 3]),
            Op::Shuffle => Vector::from_fn(|lane| a[b[lane] as usize % LANES]),
            Op::Ballot => Vector::splat((lane_bits!(lane => a[lane] != 0) & counted).into()),
            Op::BcastF => Vector::splat(first),
            Op::AllEq => all(lane_bits!(lane => a[lane] == first)),
            Op::AllFEq => all(lane_bits!(lane => f32::from_bits(a[lane]) == f32::from_bits(first))),
            _ => return broken(Rule::Graphics(op.name().into())),
        })
    }

    #[inline(always)]
    pub(super) fn test(&self, flag: Flag, op: Op, registers: [Reg; 3], unknowns: Unknowns) -> u16 {
        let [result, a, b] = registers;
        let (result, a, b) = (&self.registers[result].0, &self.registers[a].0, &self.registers[b].0);
        macro_rules! test {
            ($flag:expr, $op:expr) => {
                lane_bits!(lane => {
                    alu::flag($flag, $op, a[lane], b[lane], result[lane]).unwrap_or(unknowns.junk >> lane & 1 != 0)
                })
            };
        }
        match (flag, op) {
            (Flag::Zero, Op::FCmp) => test!(Flag::Zero, Op::FCmp),
            (Flag::Negative, Op::FCmp) => test!(Flag::Negative, Op::FCmp),
            (Flag::Carry, Op::FCmp) => test!(Flag::Carry, Op::FCmp),
            (Flag::Carry, Op::Sub) => test!(Flag::Carry, Op::Sub),
            (Flag::Carry, Op::Min) => test!(Flag::Carry, Op::Min),
            (Flag::Zero, _) if !op.gives_float() => test!(Flag::Zero, Op::Mov),
            (Flag::Negative, _) if !op.gives_float() => test!(Flag::Negative, Op::Mov),
            _ => test!(flag, op),
        }
    }

    #[inline(always)]
    pub(super) fn unpack(&mut self, mode: Unpack, [out, input]: [Reg; 2], unknowns: Unknowns) {
        let registers = &mut self.registers;
        match mode {
            Unpack::Abs => lanes!(registers[out], x = registers[input] => alu::unpack(Unpack::Abs, x, unknowns)),
            Unpack::Low => lanes!(registers[out], x = registers[input] => alu::unpack(Unpack::Low, x, unknowns)),
            Unpack::High => lanes!(registers[out], x = registers[input] => alu::unpack(Unpack::High, x, unknowns)),
            _ => lanes!(registers[out], x = registers[input] => alu::unpack(mode, x, unknowns)),
        }
    }

    #[inline(always)]
    pub(super) fn pack(&mut self, mode: Pack, [out, result, old]: [Reg; 3]) {
        let registers = &mut self.registers;
        lanes!(registers[out], result = registers[result], old = registers[old] => alu::pack(mode, result, old));
    }
}
