//! Sixteen lanes at once. Everything here is inlined into the interpreter loop, which is compiled once more for AVX2.

use quadrille_qpu_asm::{AddOp, LANES, MulOp, Sfu, Unpack, alu};

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Vector(pub [u32; LANES]);

impl Vector {
    #[inline(always)]
    pub fn splat(word: u32) -> Vector {
        Vector([word; LANES])
    }

    #[inline(always)]
    pub fn from_fn(mut lane: impl FnMut(usize) -> u32) -> Vector {
        let mut vector = Vector::default();
        for index in 0..LANES {
            vector.0[index] = lane(index);
        }
        vector
    }

    /// With `other`'s words in the lanes whose bit is set.
    #[inline(always)]
    pub fn with(self, lanes: u16, other: &Vector) -> Vector {
        let other = *other;
        Vector::from_fn(|lane| if u32::from(lanes) & 1 << lane != 0 { other.0[lane] } else { self.0[lane] })
    }

    /// Lane `i` moves to lane `i + by`, within groups of `span` lanes.
    #[inline(always)]
    pub fn rotate(&self, by: u32, span: usize) -> Vector {
        if span == LANES {
            let twice = [self.0, self.0];
            let start = LANES - by as usize % LANES;
            return Vector::from_fn(|lane| twice.as_flattened()[start + lane]);
        }
        Vector::from_fn(|lane| self.0[lane & !(span - 1) | lane.wrapping_sub(by as usize) & (span - 1)])
    }
}

/// Sets `$out` to `$body` in each lane. A closure might not be inlined, and would then not get AVX2.
macro_rules! lanes {
    ($out:expr, $($name:ident = $vector:expr),+ => $body:expr) => {{
        let mut result = $crate::vector::Vector::default();
        $(let $name: $crate::vector::Vector = $vector;)+
        for lane in 0..quadrille_qpu_asm::LANES {
            $(let $name = $name.0[lane];)+
            result.0[lane] = $body;
        }
        $out = result;
    }};
}
pub(crate) use lanes;

/// Matches `$value` and makes `$constant` of it, so that each arm gets a loop of its own.
macro_rules! specialise {
    ($value:expr, $constant:ident: $kind:ident in $($variant:ident)*, $body:expr) => {
        match $value {
            $($kind::$variant => {
                const $constant: $kind = $kind::$variant;
                $body
            })*
        }
    };
}

macro_rules! specialise_add {
    ($value:expr, $constant:ident, $body:expr) => {
        specialise!(
            $value,
            $constant: AddOp in FAdd FSub FMin FMax FMinAbs FMaxAbs FToI IToF Add Sub Shr Asr Ror Shl Min Max And Or Xor
                Not Clz V8AddSat V8SubSat,
            $body
        )
    };
}

/// The registers of one QPU, with its constants and the interpreter's temporaries.
#[derive(Clone)]
pub struct Registers([Vector; Registers::COUNT]);

/// An index into [`Registers`].
pub type Reg = u8;

impl Registers {
    pub const COUNT: usize = 256;

    pub fn new() -> Registers {
        Registers([Vector::default(); Registers::COUNT])
    }

    pub fn as_mut_slice(&mut self) -> &mut [Vector] {
        &mut self.0
    }

    #[inline(always)]
    pub fn add(&mut self, op: AddOp, [out, a, b]: [Reg; 3]) {
        specialise_add!(op, OP, lanes!(self[out], a = self[a], b = self[b] => alu::add(OP, a, b)))
    }

    #[inline(always)]
    pub fn add_alternative(&mut self, op: AddOp, [out, a, b]: [Reg; 3]) {
        specialise_add!(op, OP, lanes!(self[out], a = self[a], b = self[b] => alu::add_alternative(OP, a, b)))
    }

    #[inline(always)]
    pub fn mul(&mut self, op: MulOp, [out, a, b]: [Reg; 3]) {
        specialise!(
            op,
            OP: MulOp in FMul Mul24 V8Mul V8Min V8Max V8AddSat V8SubSat,
            lanes!(self[out], a = self[a], b = self[b] => alu::mul(OP, a, b))
        )
    }

    /// All ones in the lanes that carry.
    #[inline(always)]
    pub fn carry(&mut self, op: AddOp, result: Reg, [out, a, b]: [Reg; 3]) {
        specialise_add!(
            op,
            OP,
            lanes!(self[out], a = self[a], b = self[b], result = self[result] => {
                u32::from(alu::add_carry(OP, a, b, result)).wrapping_neg()
            })
        )
    }

    #[inline(always)]
    pub fn sfu(&mut self, function: Sfu, out: Reg, input: Reg, seed: u64) {
        specialise!(
            function,
            FUNCTION: Sfu in Recip Rsqrt Exp2 Log2,
            lanes!(self[out], x = self[input] => alu::sfu(FUNCTION, x, seed))
        )
    }

    #[inline(always)]
    pub fn unpack_integer(&mut self, mode: Unpack, out: Reg, input: Reg) {
        specialise!(
            mode,
            MODE: Unpack in None Half0 Half1 ReplicateByte3 Byte0 Byte1 Byte2 Byte3,
            lanes!(self[out], x = self[input] => alu::unpack(MODE, false, x))
        )
    }
}

impl std::ops::Index<Reg> for Registers {
    type Output = Vector;

    #[inline(always)]
    fn index(&self, register: Reg) -> &Vector {
        &self.0[usize::from(register)]
    }
}

impl std::ops::IndexMut<Reg> for Registers {
    #[inline(always)]
    fn index_mut(&mut self, register: Reg) -> &mut Vector {
        &mut self.0[usize::from(register)]
    }
}
