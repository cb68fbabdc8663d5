//! How the front ends see the builtin library: signatures by name, and the symbols that calls to them use.

use quadrille_ir::{FuncId, Function, ImageAccess, ImageShape, Op, Role, Scalar, Space, Type};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The signatures of the builtin library.
pub trait Builtins: Sync {
    /// Every overload of a function, or none if the library has no such name.
    fn overloads(&self, name: &str) -> Vec<Overload>;
}

/// A scalar type of OpenCL C. `size_t` is the unsigned integer of the pointer's width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Primitive {
    Void,
    Bool,
    Char,
    UChar,
    Short,
    UShort,
    Int,
    UInt,
    Long,
    ULong,
    /// An `I16` in IR.
    Half,
    Float,
    Double,
    /// `event_t`, an `I32` in IR.
    Event,
    /// `sampler_t`: an `I32` of the `CLK_` bits that made it.
    Sampler,
    /// In IR, a pointer to its pixels. Linking finds the rest of it.
    Image(ImageShape, ImageAccess),
}

impl Primitive {
    /// All but the images.
    pub const ALL: [Self; 15] = {
        use Primitive::*;
        [Void, Bool, Char, UChar, Short, UShort, Int, UInt, Long, ULong, Half, Float, Double, Event, Sampler]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Void => "void",
            Self::Bool => "bool",
            Self::Char => "char",
            Self::UChar => "uchar",
            Self::Short => "short",
            Self::UShort => "ushort",
            Self::Int => "int",
            Self::UInt => "uint",
            Self::Long => "long",
            Self::ULong => "ulong",
            Self::Half => "half",
            Self::Float => "float",
            Self::Double => "double",
            Self::Event => "event_t",
            Self::Sampler => "sampler_t",
            Self::Image(shape, _) => shape.name(),
        }
    }

    pub fn scalar(self) -> Scalar {
        match self {
            Self::Void => Scalar::Void,
            Self::Bool => Scalar::Bool,
            Self::Char | Self::UChar => Scalar::I8,
            Self::Short | Self::UShort | Self::Half => Scalar::I16,
            Self::Int | Self::UInt | Self::Event | Self::Sampler => Scalar::I32,
            Self::Long | Self::ULong => Scalar::I64,
            Self::Float => Scalar::F32,
            Self::Double => Scalar::F64,
            Self::Image(..) => Scalar::Ptr(Space::Global),
        }
    }

    /// The C type of an IR number, which has no sign of its own.
    pub fn of(scalar: Scalar, signed: bool) -> Option<Self> {
        let fits = |it: &Self| it.scalar() == scalar && (!scalar.is_int() || it.is_signed() == signed);
        Self::ALL.into_iter().find(fits)
    }

    /// What a kernel's parameter of this type stands for.
    pub(crate) fn role(self) -> Role {
        match self {
            Self::Sampler => Role::Sampler,
            Self::Image(shape, access) => Role::Image(shape, access),
            _ => Role::Plain,
        }
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::Char | Self::Short | Self::Int | Self::Long)
    }

    /// `bool` counts as an integer.
    pub fn is_integer(self) -> bool {
        (Self::Bool..=Self::ULong).contains(&self)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Half | Self::Float | Self::Double)
    }
}

/// `float4` or `vload4`. A scalar has no number.
pub(crate) fn with_width(name: &str, width: u32) -> String {
    if width > 1 { format!("{name}{width}") } else { name.into() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pointer {
    pub space: Space,
    pub to_const: bool,
    pub to_volatile: bool,
}

/// A scalar or vector, or a pointer to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BuiltinType {
    pub primitive: Primitive,
    pub width: u8,
    pub pointer: Option<Pointer>,
}

impl BuiltinType {
    pub fn value(primitive: Primitive, width: u8) -> Self {
        Self { primitive, width, pointer: None }
    }

    /// An unqualified pointer to this type.
    pub fn pointed_to_in(self, space: Space) -> Self {
        Self { pointer: Some(Pointer { space, to_const: false, to_volatile: false }), ..self }
    }

    pub fn ir(self) -> Type {
        match self.pointer {
            Some(pointer) => Type::ptr(pointer.space),
            None => Type::of(self.primitive.scalar()).with_width(self.width),
        }
    }

    fn unqualified(self) -> Self {
        self.pointer.map_or(self, |pointer| self.pointed_to_in(pointer.space))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overload {
    pub params: SmallVec<[BuiltinType; 4]>,
    pub result: BuiltinType,
    /// A function of scalars that also stands for its vector forms, through [`Op::Map`].
    pub elementwise: bool,
}

impl Overload {
    /// The name of the IR function, such as `__cl_fract_float4_gfloat4`. A soft operation keeps its own name.
    pub fn symbol(&self, name: &str) -> String {
        if name.starts_with("__soft_") {
            return name.into();
        }
        let mut symbol = format!("__cl_{name}");
        for param in &self.params {
            symbol.push('_');
            if let Some(Pointer { space, to_const, to_volatile }) = param.pointer {
                symbol.push(['p', 'g', 'c', 'l'][space as usize]);
                symbol.extend(to_const.then_some('K').into_iter().chain(to_volatile.then_some('V')));
            }
            if let Primitive::Image(_, access) = param.primitive {
                symbol.push(['R', 'W', 'B'][access as usize]);
            }
            symbol += &with_width(param.primitive.name(), param.width.into());
        }
        symbol
    }
}

/// One way to call a builtin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Callee {
    pub symbol: String,
    overload: Overload,
    /// Above 1 when an elementwise function is called on vectors.
    map_width: u8,
}

impl Callee {
    /// The declaration to add to a module, unless it has one of this name.
    pub fn declaration(&self) -> Function {
        let params = self.overload.params.iter().map(|param| param.ir()).collect();
        Function::declare(&self.symbol, params, self.overload.result.ir())
    }

    /// The operation and result type of a call to that declaration.
    pub fn call(&self, declaration: FuncId) -> (Op, Type) {
        match self.map_width {
            1 => (Op::Call(declaration), self.overload.result.ir()),
            width => (Op::Map(declaration), self.overload.result.ir().with_width(width)),
        }
    }
}

/// The overload that takes exactly these types, apart from `const` and `volatile`.
pub(crate) fn find(builtins: &dyn Builtins, name: &str, args: &[BuiltinType]) -> Option<Callee> {
    let overloads = builtins.overloads(name);
    let callee = |map_width: u8| {
        let param_for = |param: &BuiltinType| BuiltinType { width: param.width * map_width, ..param.unqualified() };
        let overload = overloads.iter().find(|overload| {
            (map_width == 1 || overload.elementwise)
                && overload.params.iter().map(param_for).eq(args.iter().map(|arg| arg.unqualified()))
        })?;
        Some(Callee { symbol: overload.symbol(name), overload: overload.clone(), map_width })
    };
    callee(1).or_else(|| callee(args.first()?.width))
}
