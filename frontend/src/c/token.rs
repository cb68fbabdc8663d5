//! Tokens and their interned spellings.

use std::borrow::Cow;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::source::Location;

/// The spelling of a token. Equal spellings have equal names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(u32);

macro_rules! fixed_names {
    ($($name:ident $text:literal)*) => {
        #[expect(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Fixed { $($name),* }
        const FIXED: &[&str] = &[$($text),*];
        /// The names that the language gives a meaning.
        #[expect(dead_code, reason = "some keywords are only tested as a range")]
        pub mod word {
            use super::{Fixed, Name};
            $(pub const $name: Name = Name(Fixed::$name as u32);)*
        }
    };
}

fixed_names! {
    NOTHING "" LPAREN "(" RPAREN ")" LBRACKET "[" RBRACKET "]" LBRACE "{" RBRACE "}" DOT "." ARROW "->" COMMA ","
    SEMICOLON ";" COLON ":" QUESTION "?" ELLIPSIS "..." HASH "#" PASTE "##" INCREMENT "++" DECREMENT "--" TILDE "~"
    NOT "!" AND_AND "&&" OR_OR "||" LESS "<" GREATER ">" LESS_EQUAL "<=" GREATER_EQUAL ">=" EQUAL "==" NOT_EQUAL "!="
    ASSIGN "=" PLUS "+" MINUS "-" STAR "*" SLASH "/" PERCENT "%" AMPERSAND "&" PIPE "|" CARET "^" SHIFT_LEFT "<<"
    SHIFT_RIGHT ">>" PLUS_ASSIGN "+=" MINUS_ASSIGN "-=" STAR_ASSIGN "*=" SLASH_ASSIGN "/=" PERCENT_ASSIGN "%="
    AND_ASSIGN "&=" OR_ASSIGN "|=" XOR_ASSIGN "^=" LEFT_ASSIGN "<<=" RIGHT_ASSIGN ">>="

    VOID "void" BOOL "bool" CHAR "char" SHORT "short" INT "int" LONG "long" HALF "half" FLOAT "float" DOUBLE "double"
    SIGNED "signed" UNSIGNED "unsigned" STRUCT "struct" UNION "union" ENUM "enum" TYPEOF "__typeof__" CONST "const"
    VOLATILE "volatile" RESTRICT "restrict" GLOBAL "global" LOCAL "local" CONSTANT "constant" PRIVATE "private"
    READ_ONLY "__read_only" WRITE_ONLY "__write_only" READ_WRITE "__read_write"
    TYPEDEF "typedef" EXTERN "extern" STATIC "static" AUTO "auto" REGISTER "register"
    INLINE "inline" KERNEL "kernel" NORETURN "_Noreturn" ALIGNAS "_Alignas" ATTRIBUTE "__attribute__"
    PRAGMA_UNROLL "#pragma unroll" PRAGMA_PACK "#pragma pack" CONTRACT_ON "#pragma OPENCL FP_CONTRACT ON"
    CONTRACT_OFF "#pragma OPENCL FP_CONTRACT OFF" CONTRACT_DEFAULT "#pragma OPENCL FP_CONTRACT DEFAULT"

    IF "if" ELSE "else" FOR "for" WHILE "while" DO "do" SWITCH "switch" CASE "case" DEFAULT "default" BREAK "break"
    CONTINUE "continue" GOTO "goto" RETURN "return" SIZEOF "sizeof" ALIGNOF "_Alignof" VEC_STEP "vec_step" TRUE "true"
    FALSE "false" GENERIC "_Generic" STATIC_ASSERT "_Static_assert" EXTENSION "__extension__" ASM "__asm__"

    DEFINED "defined" VA_ARGS "__VA_ARGS__" VA_OPT "__VA_OPT__" PRINTF "printf" ZERO "0" ONE "1"
    GENERIC_SPACE "generic" GENERIC_SPACE_RESERVED "__generic"
    DOUBLE_ON "#pragma OPENCL EXTENSION cl_khr_fp64 : enable" DOUBLE_OFF "#pragma OPENCL EXTENSION cl_khr_fp64 : disable"
}

/// Other spellings of keywords.
pub const SYNONYMS: &[(&str, Name)] = &[
    ("_Bool", word::BOOL),
    ("__signed", word::SIGNED),
    ("__signed__", word::SIGNED),
    ("__typeof", word::TYPEOF),
    ("__const", word::CONST),
    ("__const__", word::CONST),
    ("__volatile", word::VOLATILE),
    ("__volatile__", word::VOLATILE),
    ("__restrict", word::RESTRICT),
    ("__restrict__", word::RESTRICT),
    ("__global", word::GLOBAL),
    ("__local", word::LOCAL),
    ("__constant", word::CONSTANT),
    ("__private", word::PRIVATE),
    ("read_only", word::READ_ONLY),
    ("write_only", word::WRITE_ONLY),
    ("read_write", word::READ_WRITE),
    ("__inline", word::INLINE),
    ("__inline__", word::INLINE),
    ("__kernel", word::KERNEL),
    ("__attribute", word::ATTRIBUTE),
    ("__alignof", word::ALIGNOF),
    ("__alignof__", word::ALIGNOF),
    ("__asm", word::ASM),
    ("typeof", word::TYPEOF),
];

impl Name {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn is_keyword(self) -> bool {
        (word::VOID.0..=word::ASM.0).contains(&self.0)
    }

    /// Whether this keyword can only start a declaration or a type.
    pub fn is_specifier(self) -> bool {
        (word::VOID.0..=word::CONTRACT_DEFAULT.0).contains(&self.0)
    }

    /// `+` for `+=`, and so on.
    pub fn without_assignment(self) -> Option<Self> {
        let is_compound = (word::PLUS_ASSIGN.0..=word::RIGHT_ASSIGN.0).contains(&self.0);
        is_compound.then(|| Self(self.0 - word::PLUS_ASSIGN.0 + word::PLUS.0))
    }

    /// How tightly a binary operator binds, from 1 up; 0 for any other token.
    pub fn precedence(self) -> u8 {
        use word::*;
        match self {
            OR_OR => 1,
            AND_AND => 2,
            PIPE => 3,
            CARET => 4,
            AMPERSAND => 5,
            EQUAL | NOT_EQUAL => 6,
            LESS | GREATER | LESS_EQUAL | GREATER_EQUAL => 7,
            SHIFT_LEFT | SHIFT_RIGHT => 8,
            PLUS | MINUS => 9,
            STAR | SLASH | PERCENT => 10,
            _ => 0,
        }
    }
}

/// All spellings lie in one buffer, so that a name costs no allocation.
pub struct Names {
    text: Vec<u8>,
    /// Where each spelling starts, and where the last ends.
    bounds: Vec<u32>,
    /// An open hash table, at most half full.
    table: Vec<Option<Name>>,
}

impl Names {
    pub fn new() -> Self {
        let mut names = Self { text: Vec::with_capacity(8192), bounds: vec![0], table: vec![None; 2048] };
        for text in FIXED {
            names.intern(text.as_bytes());
        }
        names
    }

    /// The entry of the table that has this spelling, or would get it.
    fn entry(&self, spelling: &[u8]) -> usize {
        let mask = self.table.len() - 1;
        let mut index = FxBuildHasher.hash_one(spelling) as usize & mask;
        while self.table[index].is_some_and(|name| self.bytes(name) != spelling) {
            index = (index + 1) & mask;
        }
        index
    }

    pub fn intern(&mut self, spelling: &[u8]) -> Name {
        let entry = self.entry(spelling);
        if let Some(name) = self.table[entry] {
            return name;
        }
        let name = Name(self.all().len() as u32);
        self.text.extend_from_slice(spelling);
        self.bounds.push(self.text.len() as u32);
        self.table[entry] = Some(name);
        if 2 * self.bounds.len() > self.table.len() {
            self.table = vec![None; 2 * self.table.len()];
            for name in self.all() {
                let entry = self.entry(self.bytes(name));
                self.table[entry] = Some(name);
            }
        }
        name
    }

    pub fn find(&self, spelling: &[u8]) -> Option<Name> {
        self.table[self.entry(spelling)]
    }

    pub fn bytes(&self, name: Name) -> &[u8] {
        &self.text[self.bounds[name.index()] as usize..self.bounds[name.index() + 1] as usize]
    }

    pub fn text(&self, name: Name) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes(name))
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = Name> + use<> {
        (0..self.bounds.len() as u32 - 1).map(Name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An identifier or keyword.
    Word,
    Number,
    Character,
    String,
    Punctuator,
    /// Something that only a macro or a skipped line may hold: a lone quote or a stray byte.
    Stray,
    UnclosedComment,
    Newline,
    /// The end of a file, a directive or a macro argument.
    End,
    /// Follows the expansion of the macro that it names.
    MacroEnd,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub after_space: bool,
    /// It named a macro within that macro's own expansion, and so is never expanded.
    pub is_inert: bool,
    pub name: Name,
    pub at: Location,
}

impl Token {
    pub fn new(kind: Kind, name: Name, at: Location) -> Self {
        Self { kind, after_space: false, is_inert: false, name, at }
    }

    pub fn is_identifier(self) -> bool {
        self.kind == Kind::Word && !self.name.is_keyword()
    }
}
