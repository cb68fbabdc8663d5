//! Macro definitions.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Preprocessor;
use crate::c::limits::MACRO_PARAMETERS;
use crate::c::report::Checked;
use crate::c::token::{Kind, Name, Names, Token, word::*};

/// A macro whose expansion the preprocessor computes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Special {
    Line,
    File,
    Counter,
    Pragma,
    HasInclude,
    HasBuiltin,
    HasAttribute,
    HasFeature,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Literal,
    Argument(u16),
    /// `#parameter`.
    Quoted(u16),
    /// `__VA_OPT__`, which governs this many following pieces.
    Optional(u32),
}

#[derive(Clone, Copy)]
pub struct Piece {
    pub token: Token,
    pub role: Role,
    /// `##` comes before it.
    pub is_pasted: bool,
}

#[derive(Default)]
pub struct Macro {
    /// `None` for an object-like macro. The variable arguments count as one parameter.
    pub parameters: Option<usize>,
    pub is_variadic: bool,
    pub body: Vec<Piece>,
    pub special: Option<Special>,
}

#[derive(Clone, Default)]
struct Entry {
    definition: Option<Rc<Macro>>,
    is_expanding: bool,
}

pub struct Macros {
    by_name: Vec<Entry>,
    /// What `#pragma push_macro` has saved.
    saved: FxHashMap<Name, Vec<Option<Rc<Macro>>>>,
}

impl Macros {
    pub fn new(names: &mut Names) -> Self {
        let mut macros = Self { by_name: Vec::new(), saved: FxHashMap::default() };
        for (name, special) in [
            ("__LINE__", Special::Line),
            ("__FILE__", Special::File),
            ("__COUNTER__", Special::Counter),
            ("_Pragma", Special::Pragma),
            ("__has_include", Special::HasInclude),
            ("__has_builtin", Special::HasBuiltin),
            ("__has_attribute", Special::HasAttribute),
            ("__has_feature", Special::HasFeature),
            ("__has_extension", Special::HasFeature),
        ] {
            let definition = Macro { special: Some(special), ..Macro::default() };
            macros.set(names.intern(name.as_bytes()), Some(Rc::new(definition)));
        }
        macros
    }

    pub fn get(&self, name: Name) -> Option<&Rc<Macro>> {
        self.by_name.get(name.index())?.definition.as_ref()
    }

    pub fn set(&mut self, name: Name, definition: Option<Rc<Macro>>) {
        if self.by_name.len() <= name.index() {
            self.by_name.resize(name.index() + 1, Entry::default());
        }
        self.by_name[name.index()].definition = definition;
    }

    pub fn is_expanding(&self, name: Name) -> bool {
        self.by_name.get(name.index()).is_some_and(|entry| entry.is_expanding)
    }

    pub fn set_expanding(&mut self, name: Name, is_expanding: bool) {
        self.by_name[name.index()].is_expanding = is_expanding;
    }

    pub fn save(&mut self, name: Name) {
        let definition = self.get(name).cloned();
        self.saved.entry(name).or_default().push(definition);
    }

    pub fn restore(&mut self, name: Name) {
        if let Some(definition) = self.saved.get_mut(&name).and_then(Vec::pop) {
            self.set(name, definition);
        }
    }
}

impl Macro {
    fn is_same(&self, other: &Self) -> bool {
        let key = |piece: &Piece| (piece.token.name, piece.role, piece.is_pasted);
        self.parameters == other.parameters && self.body.iter().map(key).eq(other.body.iter().map(key))
    }
}

impl Preprocessor<'_> {
    pub(super) fn define(&mut self, name: Token, line: &[Token]) -> Checked<()> {
        let mut definition = Macro::default();
        let mut parameters = FxHashMap::default();
        let mut body = line;
        if let [Token { name: LPAREN, after_space: false, .. }, list @ ..] = line {
            (body, definition.is_variadic) = self.parameters(name, list, &mut parameters)?;
            definition.parameters = Some(parameters.len());
        }
        self.spend(2 * body.len(), name.at)?;
        definition.body.reserve_exact(body.len());
        self.read_body(body, &parameters, &mut definition)?;
        if self.macros.get(name.name).is_some_and(|old| !old.is_same(&definition)) {
            self.report.warning(name.at, format!("macro `{}` is redefined", self.names.text(name.name)));
        }
        self.macros.set(name.name, Some(Rc::new(definition)));
        Ok(())
    }

    /// Reads the list after `(`. Returns the body, and whether the macro is variadic.
    fn parameters<'t>(
        &mut self,
        name: Token,
        mut list: &'t [Token],
        parameters: &mut FxHashMap<Name, u16>,
    ) -> Checked<(&'t [Token], bool)> {
        if let [Token { name: RPAREN, .. }, body @ ..] = list {
            return Ok((body, false));
        }
        loop {
            let at = list.first().unwrap_or(&name).at;
            let (parameter, is_variadic, rest) = match list {
                [Token { name: ELLIPSIS, .. }, rest @ ..] => (VA_ARGS, true, rest),
                [Token { kind: Kind::Word, name, .. }, Token { name: ELLIPSIS, .. }, rest @ ..] => (*name, true, rest),
                [Token { kind: Kind::Word, name, .. }, rest @ ..] => (*name, false, rest),
                _ => return Err(self.report.error(at, "expected the name of a macro parameter")),
            };
            if parameters.insert(parameter, parameters.len() as u16).is_some() {
                return Err(self.report.error(at, "this macro parameter is named twice"));
            }
            self.report.within(MACRO_PARAMETERS, parameters.len(), at)?;
            list = match rest {
                [Token { name: RPAREN, .. }, body @ ..] => return Ok((body, is_variadic)),
                [Token { name: COMMA, .. }, rest @ ..] if !is_variadic => rest,
                _ => return Err(self.report.error(at, "expected `)` after the macro's parameters")),
            };
        }
    }

    fn read_body(&mut self, body: &[Token], parameters: &FxHashMap<Name, u16>, into: &mut Macro) -> Checked<()> {
        let mut tokens = body.iter().copied();
        let mut is_pasted = false;
        // The piece of the open `__VA_OPT__`, and the parentheses that are open since.
        let mut optional: Option<(usize, usize)> = None;
        while let Some(token) = tokens.next() {
            let role = match (token.name, &mut optional) {
                (PASTE, _) if into.body.is_empty() || tokens.len() == 0 => {
                    return Err(self.report.error(token.at, "`##` cannot start or end a macro"));
                }
                (PASTE, _) => {
                    is_pasted = true;
                    continue;
                }
                (HASH, _) if into.parameters.is_some() => match tokens.next().and_then(|it| parameters.get(&it.name)) {
                    Some(&index) => Role::Quoted(index),
                    None => return Err(self.report.error(token.at, "`#` must be followed by a macro parameter")),
                },
                (VA_OPT, None) if into.is_variadic && tokens.clone().next().is_some_and(|it| it.name == LPAREN) => {
                    tokens.next();
                    optional = Some((into.body.len(), 0));
                    Role::Optional(0)
                }
                (RPAREN, &mut Some((start, 0))) => {
                    into.body[start].role = Role::Optional((into.body.len() - start - 1) as u32);
                    optional = None;
                    continue;
                }
                (LPAREN | RPAREN, Some((_, open))) => {
                    *open = if token.name == LPAREN { *open + 1 } else { *open - 1 };
                    Role::Literal
                }
                (name, _) => parameters.get(&name).map_or(Role::Literal, |&index| Role::Argument(index)),
            };
            into.body.push(Piece { token, role, is_pasted: std::mem::take(&mut is_pasted) });
        }
        match optional {
            Some((start, _)) => Err(self.report.error(into.body[start].token.at, "`__VA_OPT__` is never closed")),
            None => Ok(()),
        }
    }
}
