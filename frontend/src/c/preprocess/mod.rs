//! The C99 preprocessor, with the GNU extensions that kernels use.

mod condition;
mod directive;
mod expand;
mod include;
mod macros;
mod pragma;
mod predefined;

use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use self::macros::Macros;
use super::lexer::Lexer;
use super::limits::{PROGRAM_LENGTH, SOURCE_SIZE};
use super::report::{Checked, Report, Reported};
use super::source::{Location, Sources};
use super::token::{Kind, Names, SYNONYMS, Token, word};
use crate::{Environment, Options};

/// What the later stages understand, for `__has_builtin` and `__has_attribute`.
pub struct Vocabulary {
    pub has_builtin: fn(&str) -> bool,
    pub has_attribute: fn(&str) -> bool,
}

#[derive(Default)]
pub struct Preprocessed {
    /// Closed by [`Kind::End`], with one name for each keyword.
    pub tokens: Vec<Token>,
    /// The indices of the tokens from which `cl_khr_fp64` is enabled and disabled, in turn.
    pub double_switches: Vec<usize>,
}

/// A file that is being read.
struct Input {
    lexer: Lexer,
    /// Where `#include "..."` looks first.
    directory: PathBuf,
    file: usize,
    at_line_start: bool,
    conditionals: Vec<directive::Conditional>,
    /// How many of the open conditionals began in skipped text.
    skipped_conditionals: usize,
}

struct Preprocessor<'a> {
    options: &'a Options,
    environment: &'a Environment,
    vocabulary: Vocabulary,
    names: &'a mut Names,
    sources: &'a mut Sources,
    report: &'a mut Report,
    /// The innermost file; `outer` holds those that wait for it.
    input: Input,
    outer: Vec<Input>,
    /// Tokens to read before the file's, the next one last.
    pending: Vec<Token>,
    macros: Macros,
    loaded: FxHashMap<PathBuf, usize>,
    included_once: FxHashSet<usize>,
    source_bytes: usize,
    expansion_work: usize,
    depth: usize,
    counter: u32,
    /// The stack of `#pragma pack`, with the value in force on top.
    packing: Vec<Option<Token>>,
}

pub fn preprocess(
    (name, source): (&str, &[u8]),
    options: &Options,
    environment: &Environment,
    vocabulary: Vocabulary,
    names: &mut Names,
    sources: &mut Sources,
    report: &mut Report,
) -> Checked<Preprocessed> {
    let fits = source.len() <= SOURCE_SIZE.most;
    let file = sources.add(name, if fits { source } else { b"" });
    report.within(SOURCE_SIZE, source.len(), Location(0))?;
    let input = Input::new(sources, file, name.as_ref());
    let mut preprocessor = Preprocessor {
        options,
        environment,
        vocabulary,
        macros: Macros::new(names),
        names,
        sources,
        report,
        input,
        outer: Vec::new(),
        pending: Vec::new(),
        loaded: FxHashMap::default(),
        included_once: FxHashSet::default(),
        source_bytes: source.len(),
        expansion_work: 0,
        depth: 0,
        counter: 0,
        packing: Vec::new(),
    };
    preprocessor.predefine();
    let (mut tokens, mut double_switches) = (Vec::new(), Vec::new());
    loop {
        let token = preprocessor.next_expanded()?;
        if token.kind == Kind::End {
            tokens.push(Token { at: tokens.last().map_or(token.at, |last: &Token| last.at), ..token });
            break;
        }
        // These may stand anywhere, so the parser does not get them as tokens.
        if matches!(token.name, word::DOUBLE_ON | word::DOUBLE_OFF) {
            let is_enabled = double_switches.len() % 2 == 1;
            double_switches.extend((is_enabled != (token.name == word::DOUBLE_ON)).then_some(tokens.len()));
            continue;
        }
        preprocessor.report.within(PROGRAM_LENGTH, tokens.len() + 2, token.at)?;
        tokens.push(token);
    }
    merge_synonyms(&mut tokens, names);
    Ok(Preprocessed { tokens, double_switches })
}

fn merge_synonyms(tokens: &mut [Token], names: &Names) {
    let mut meanings: Vec<_> = names.all().collect();
    for &(spelling, keyword) in SYNONYMS {
        if let Some(name) = names.find(spelling.as_bytes()) {
            meanings[name.index()] = keyword;
        }
    }
    for token in tokens {
        token.name = meanings[token.name.index()];
    }
}

impl Input {
    fn new(sources: &Sources, file: usize, path: &std::path::Path) -> Self {
        let lexer = Lexer::new(sources.files[file].text.clone(), sources.files[file].start);
        let directory = path.parent().map(PathBuf::from).unwrap_or_default();
        Self { lexer, directory, file, at_line_start: true, conditionals: Vec::new(), skipped_conditionals: 0 }
    }
}

impl Preprocessor<'_> {
    /// The next token of the innermost file, line endings included.
    fn lex(&mut self) -> Checked<Token> {
        let token = self.input.lexer.next(self.names);
        self.input.at_line_start = token.kind == Kind::Newline;
        match token.kind {
            Kind::UnclosedComment => Err(self.report.fatal(token.at, "this comment is never closed")),
            _ => Ok(token),
        }
    }

    /// The next token before macro expansion. Directives on the way to it are obeyed.
    fn next_raw(&mut self) -> Checked<Token> {
        loop {
            if let Some(token) = self.pending.pop() {
                if token.kind != Kind::MacroEnd {
                    return Ok(token);
                }
                self.macros.set_expanding(token.name, false);
                continue;
            }
            let at_line_start = self.input.at_line_start;
            let token = self.lex()?;
            match token.kind {
                Kind::Newline => {}
                Kind::End => {
                    if let Some(open) = self.input.conditionals.pop() {
                        self.report.error(open.at, "this conditional has no `#endif`");
                    }
                    let Some(outer) = self.outer.pop() else { return Ok(token) };
                    self.input = outer;
                }
                _ if at_line_start && token.name == word::HASH => {
                    self.directive();
                    if self.report.is_fatal {
                        return Err(Reported);
                    }
                }
                _ => return Ok(Token { after_space: token.after_space || at_line_start, ..token }),
            }
        }
    }
}
