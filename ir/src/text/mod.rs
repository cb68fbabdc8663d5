//! The text form: `Display` prints it and [`parse`] reads it.
//!
//! Each item has a line of its own, and `;` starts a comment. Values and blocks may have any names. The printer calls
//! them `v7` and `block2`, and the parser keeps such numbers.
//!
//! ```text
//! type         void, bool, i8 to i64, f32, f64, f32x4, ptr.private, ptr.global, ptr.constant, ptr.local
//! constant     i32 -1, f32 0.5, f32 0x7f800000 (bits), i8x4 3 (in every element), f32 undef
//! symbol       @name or @"any name"; #2 after it tells apart internal symbols of one name
//! variable     variable @name constant|global|local bytes N align N [internal|weak] [= "bytes"] [, OFFSET: @target]...
//! function     function @name(TYPES): TYPE [internal|weak] [inline always|never] [POSITION] [{ body }]
//! kernel       kernel [size X Y Z] [buffersizes] ["attributes"]
//! parameter    param "name" "C type" KIND [const] [restrict] [volatile] [as ROLE]
//! kind         value, buffer, local align N, aggregate bytes N align N, printfbuffer
//! role         sampler, image image2d_t read_only, field IMAGE_INDEX format|width|height|depth|pitch, variables
//! slot         slot0 = bytes N align N
//! block        name[(value: TYPE, ...)] [unroll N|full]:        The first is the entry.
//! instruction  [value: TYPE =] OPERATION [operands] [!flag]... [POSITION]
//! operation    its Rust name in lower case, with whatever it holds: sdiv, atomic.add, localid.1, extract 2, call @f
//! flag         !volatile, !nsw, !contract, !finite, !relaxed
//! terminator   jump block(arguments), branch condition, block, block, return [value]
//! position     at file0:LINE:COLUMN
//! ```
//!
//! Printing what was parsed from printed text gives that text again, value and block numbers included.

mod body;
mod lexer;
mod names;
mod parser;
mod printer;
#[cfg(test)]
mod tests;

pub use lexer::ParseError;
pub use parser::parse;
