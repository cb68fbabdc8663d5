//! How numbers, lists, records and choices become bytes.
//!
//! A number is an LEB128 varint, a `bool` one byte, a list its length and then its items, and an `Option` a `bool` and
//! then any value. The macros give a type the layout that `layout.rs` spells out for it.

use cranelift_entity::{EntityRef, PrimaryMap};
use smallvec::SmallVec;

use super::ReadError;

pub type Read<T> = Result<T, ReadError>;

pub struct Input<'a> {
    pub rest: &'a [u8],
    pub version: u32,
}

pub trait Stored: Sized {
    fn write(&self, out: &mut Vec<u8>);

    fn read(input: &mut Input) -> Read<Self>;
}

fn write_plain(value: &(impl serde::Serialize + ?Sized), out: &mut Vec<u8>) {
    postcard::to_io(value, out).expect("a vector has room");
}

fn read_plain<'a, T: serde::Deserialize<'a>>(input: &mut Input<'a>) -> Read<T> {
    let value;
    (value, input.rest) = postcard::take_from_bytes(input.rest)?;
    Ok(value)
}

macro_rules! plain {
    ($($ty:ty)*) => {$(
        impl Stored for $ty {
            fn write(&self, out: &mut Vec<u8>) {
                write_plain(self, out);
            }

            fn read(input: &mut Input) -> Read<Self> {
                read_plain(input)
            }
        }
    )*};
}
plain!(bool u8 u16 u32 u64 String);

impl<T: Stored> Stored for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_some().write(out);
        self.iter().for_each(|value| value.write(out));
    }

    fn read(input: &mut Input) -> Read<Self> {
        bool::read(input)?.then(|| T::read(input)).transpose()
    }
}

/// The length is not stored.
impl<T: Stored, const N: usize> Stored for [T; N] {
    fn write(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|item| item.write(out));
    }

    fn read(input: &mut Input) -> Read<Self> {
        let items = (0..N).map(|_| T::read(input)).collect::<Read<Vec<_>>>()?;
        Ok(items.try_into().ok().expect("it has N items"))
    }
}

fn write_list<'a, T: Stored + 'a>(items: impl ExactSizeIterator<Item = &'a T>, out: &mut Vec<u8>) {
    (items.len() as u32).write(out);
    items.for_each(|item| item.write(out));
}

/// Every item takes a byte at least, and nothing is reserved, so a false length costs no more than the input's size.
fn read_list<T: Stored, L: FromIterator<T>>(input: &mut Input) -> Read<L> {
    (0..u32::read(input)?).map(|_| T::read(input)).collect()
}

impl<T: Stored> Stored for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        write_list(self.iter(), out);
    }

    fn read(input: &mut Input) -> Read<Self> {
        read_list(input)
    }
}

impl<T: Stored, const N: usize> Stored for SmallVec<[T; N]> {
    fn write(&self, out: &mut Vec<u8>) {
        write_list(self.iter(), out);
    }

    fn read(input: &mut Input) -> Read<Self> {
        read_list(input)
    }
}

impl<K: EntityRef, T: Stored> Stored for PrimaryMap<K, T> {
    fn write(&self, out: &mut Vec<u8>) {
        write_list(self.values(), out);
    }

    fn read(input: &mut Input) -> Read<Self> {
        read_list(input)
    }
}

/// Stores each of these indices as its number.
macro_rules! indices {
    ($($ty:ident)*) => {$(
        impl Stored for $ty {
            fn write(&self, out: &mut Vec<u8>) {
                self.as_bits().write(out);
            }

            fn read(input: &mut Input) -> Read<Self> {
                u32::read(input).map(Self::from_bits)
            }
        }
    )*};
}

/// Stores the fields in the order given. One marked `since N` has its default in an earlier format.
macro_rules! record {
    ($ty:ident: $($field:ident $(since $version:literal)?),*) => {
        impl Stored for $ty {
            fn write(&self, out: &mut Vec<u8>) {
                $(self.$field.write(out);)*
            }

            fn read(input: &mut Input) -> Read<Self> {
                Ok(Self { $($field: $(if input.version < $version { Default::default() } else)? { Stored::read(input)? }),* })
            }
        }
    };
}

/// Stores the code of the variant, and then its fields in the order given.
macro_rules! choice {
    ($ty:ident: $($code:literal $variant:ident $(($($item:ident),*))? $({ $($field:ident),* })?),* $(,)?) => {
        impl Stored for $ty {
            fn write(&self, out: &mut Vec<u8>) {
                match self {$(
                    Self::$variant $(($($item),*))? $({ $($field),* })? => {
                        u32::write(&$code, out);
                        $($($item.write(out);)*)?
                        $($($field.write(out);)*)?
                    }
                )*}
            }

            #[deny(unreachable_patterns, reason = "two variants must not share a code")]
            fn read(input: &mut Input) -> Read<Self> {
                match u32::read(input)? {
                    $($code => {
                        $($(let $item = Stored::read(input)?;)*)?
                        $($(let $field = Stored::read(input)?;)*)?
                        Ok(Self::$variant $(($($item),*))? $({ $($field),* })?)
                    })*
                    code => Err(ReadError::Unknown(stringify!($ty), code)),
                }
            }
        }
    };
}

/// Stores a set as one number, in which each flag has the bit given.
macro_rules! flags {
    ($ty:ident: $($bit:literal $flag:ident),* $(,)?) => {
        const _: () = assert!($ty::all().bits() == 0 $(| $ty::$flag.bits())*, "every flag needs a bit here");

        impl Stored for $ty {
            fn write(&self, out: &mut Vec<u8>) {
                (0 $(| u32::from(self.contains(Self::$flag)) << $bit)*).write(out);
            }

            fn read(input: &mut Input) -> Read<Self> {
                let (bits, mut flags) = (u32::read(input)?, Self::empty());
                $(flags.set(Self::$flag, bits & 1 << $bit != 0);)*
                match bits & !(0 $(| 1 << $bit)*) {
                    0 => Ok(flags),
                    unknown => Err(ReadError::Unknown(stringify!($ty), unknown.ilog2())),
                }
            }
        }
    };
}

pub(super) use {choice, flags, indices, record};
