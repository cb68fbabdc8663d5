//! Bit fields, and enums whose variants have a code and a name.

/// Bits `high` down to `low` of a word.
#[derive(Clone, Copy)]
pub struct Field(pub u32, pub u32);

impl Field {
    const fn mask(self) -> u64 {
        (1 << (self.0 - self.1 + 1)) - 1
    }

    pub const fn get(self, word: u64) -> u32 {
        (word >> self.1 & self.mask()) as u32
    }

    pub const fn is_set(self, word: u64) -> bool {
        self.get(word) != 0
    }

    /// Reads a count, in which zero stands for the largest value.
    pub const fn count(self, word: u64) -> u32 {
        if self.is_set(word) { self.get(word) } else { self.mask() as u32 + 1 }
    }

    pub const fn put(self, value: u32) -> u64 {
        (value as u64 & self.mask()) << self.1
    }
}

pub const SIGNAL: Field = Field(63, 60);
pub const UNPACK: Field = Field(59, 57);
pub const LOAD_KIND: Field = UNPACK;
pub const PACK_MUL: Field = Field(56, 56);
pub const PACK: Field = Field(55, 52);
/// Pairs of fields are in the order add ALU, mul ALU.
pub const COND: [Field; 2] = [Field(51, 49), Field(48, 46)];
pub const SET_FLAGS: Field = Field(45, 45);
pub const WRITE_SWAP: Field = Field(44, 44);
pub const WRITE_ADDRESS: [Field; 2] = [Field(43, 38), Field(37, 32)];
pub const OPCODE: [Field; 2] = [Field(28, 24), Field(31, 29)];
pub const MUX: [[Field; 2]; 2] = [[Field(11, 9), Field(8, 6)], [Field(5, 3), Field(2, 0)]];
/// File A, file B.
pub const READ_ADDRESS: [Field; 2] = [Field(23, 18), Field(17, 12)];
pub const IMMEDIATE: Field = Field(31, 0);
pub const BRANCH_COND: Field = Field(55, 52);
pub const BRANCH_RELATIVE: Field = Field(51, 51);
pub const BRANCH_HAS_REGISTER: Field = Field(50, 50);
pub const BRANCH_REGISTER: Field = Field(49, 45);

pub const SIGNAL_SMALL_IMMEDIATE: u32 = 13;
pub const SIGNAL_LOAD: u32 = 14;
pub const SIGNAL_BRANCH: u32 = 15;
pub const MUX_FILE_A: u32 = 6;
pub const ADDRESS_NONE: u8 = 39;
pub const FIRST_ROTATION: u8 = 48;

/// Defines an enum with `ALL`, `from_code`, `name` and `from_name`; `as u32` gives the code.
macro_rules! coded_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$doc])* $variant = $code,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn from_code(code: u32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The spelling in assembly text.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.name() == name)
            }
        }
    };
}
pub(crate) use coded_enum;
