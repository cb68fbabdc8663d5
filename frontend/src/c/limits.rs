//! The limits that keep a build's time, memory and stack bounded.

/// The stack on which [`compile`](crate::compile) reaches every limit, in any build profile.
pub const STACK_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub struct Limit {
    name: &'static str,
    pub most: usize,
    unit: &'static str,
}

impl Limit {
    pub fn message(self) -> String {
        format!("the {} limit of {} {} is exceeded", self.name, self.most, self.unit)
    }
}

/// A file counts each time that it is included, and for at least [`SMALLEST_INCLUDE`].
pub const SOURCE_SIZE: Limit = Limit { name: "source size", most: 16 << 20, unit: "bytes" };
pub const SMALLEST_INCLUDE: usize = 512;
pub const INCLUDE_DEPTH: Limit = Limit { name: "include depth", most: 200, unit: "files" };
pub const PROGRAM_LENGTH: Limit = Limit { name: "program length", most: 2 << 20, unit: "tokens" };
/// Operands and operators, with the conversions between them.
pub const PROGRAM_SIZE: Limit = Limit { name: "program size", most: 2 << 20, unit: "operations" };
/// Tokens that macros hold, read and write, and bytes that they paste or quote. A long token counts as several.
pub const MACRO_EXPANSION: Limit = Limit { name: "macro expansion", most: 8 << 20, unit: "tokens" };
pub const MACRO_PARAMETERS: Limit = Limit { name: "macro parameter", most: 4096, unit: "parameters" };
pub const OVERLOADS: Limit = Limit { name: "overload", most: 1024, unit: "functions of one name" };
/// Brackets, blocks, prefix operators and macro arguments.
pub const NESTING: Limit = Limit { name: "nesting", most: 1024, unit: "levels" };
pub const EXPRESSION_DEPTH: Limit = Limit { name: "expression depth", most: 20_000, unit: "operations" };
pub const TYPE_SIZE: Limit = Limit { name: "type size", most: i32::MAX as usize, unit: "bytes" };
pub const OBJECT_SIZE: Limit = Limit { name: "object size", most: 16 << 20, unit: "bytes" };
pub const CONSTANT_DATA: Limit = Limit { name: "constant data", most: 64 << 20, unit: "bytes" };
pub const ALIGNMENT: Limit = Limit { name: "alignment", most: 1 << 15, unit: "bytes" };
