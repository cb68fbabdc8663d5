//! The operations of the two ALUs. Those on the VPM serve only vertex shaders, and are left out.

macro_rules! ops {
    ($($sources:literal: $($variant:ident $text:literal)*;)*) => {
        /// Some run on either ALU, and some exist in one version only.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $($($variant,)*)*
        }

        impl Op {
            pub const ALL: &[Op] = &[$($(Op::$variant,)*)*];

            /// The spelling in assembly text.
            pub fn name(self) -> &'static str {
                [$($($text,)*)*][self as usize]
            }

            /// How many inputs it reads.
            pub fn sources(self) -> usize {
                match self {
                    $($(Op::$variant)|* => $sources,)*
                }
            }
        }
    };
}

ops! {
    2: FAdd "fadd" FAddNf "faddnf" FSub "fsub" FMin "fmin" FMax "fmax" FCmp "fcmp" FMul "fmul"
        VfPack "vfpack" VfMin "vfmin" VfMax "vfmax" VfMul "vfmul"
        Add "add" Sub "sub" Min "min" Max "max" UMin "umin" UMax "umax" Shl "shl" Shr "shr" Asr "asr" Ror "ror"
        And "and" Or "or" Xor "xor" VAdd "vadd" VSub "vsub" UMul24 "umul24" SMul24 "smul24" MulTop "multop"
        VPack "vpack" V8Pack "v8pack" V10Pack "v10pack" V11fPack "v11fpack" RotQ "rotq" Rot "rot" Shuffle "shuffle";
    1: Mov "mov" FMov "fmov" Not "not" Neg "neg" Clz "clz" FlaPush "flapush" FlbPush "flbpush" FlPop "flpop"
        FRound "fround" FTrunc "ftrunc" FFloor "ffloor" FCeil "fceil" Fdx "fdx" Fdy "fdy"
        FToIn "ftoin" FToIz "ftoiz" FToUz "ftouz" FToC "ftoc" IToF "itof" UToF "utof"
        Recip "recip" Rsqrt "rsqrt" Exp "exp" Log "log" Sin "sin" Rsqrt2 "rsqrt2"
        Ballot "ballot" BcastF "bcastf" AllEq "alleq" AllFEq "allfeq" SetMsf "setmsf" SetRevf "setrevf"
        FToUnorm16 "ftounorm16" FToSnorm16 "ftosnorm16" VfToUnorm8 "vftounorm8" VfToSnorm8 "vftosnorm8"
        FUnpackUnormLo "funpackunormlo" FUnpackUnormHi "funpackunormhi"
        FUnpackSnormLo "funpacksnormlo" FUnpackSnormHi "funpacksnormhi"
        VfToUnorm10Lo "vftounorm10lo" VfToUnorm10Hi "vftounorm10hi";
    0: Tidx "tidx" Eidx "eidx" Lr "lr" VFla "vfla" VFlna "vflna" VFlb "vflb" VFlnb "vflnb"
        Msf "msf" BarrierId "barrierid" TmuWt "tmuwt" FlaFirst "flafirst" FlnaFirst "flnafirst"
        Fxcd "fxcd" Xcd "xcd" Fycd "fycd" Ycd "ycd" Revf "revf" Iid "iid" SampId "sampid";
}

impl Op {
    pub fn from_name(name: &str) -> Option<Op> {
        Op::ALL.iter().copied().find(|op| op.name() == name)
    }

    #[inline]
    pub fn is_special_function(self) -> bool {
        matches!(self, Op::Recip | Op::Rsqrt | Op::Exp | Op::Log | Op::Sin | Op::Rsqrt2)
    }

    /// Whether it goes through the special function unit, as the moves between lanes do too.
    #[inline]
    pub fn uses_sfu(self) -> bool {
        self.is_special_function()
            || matches!(self, Op::RotQ | Op::Rot | Op::Shuffle | Op::Ballot | Op::BcastF | Op::AllEq | Op::AllFEq)
    }

    #[inline]
    pub fn gives_float(self) -> bool {
        use Op::*;
        self.is_special_function()
            || matches!(self, FAdd | FAddNf | FSub | FMin | FMax | FCmp | FMul | FMov | IToF | UToF)
            || matches!(self, FRound | FTrunc | FFloor | FCeil | Fdx | Fdy)
    }
}
