//! Collects errors and warnings, and renders them with their source lines.

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};

use super::limits::Limit;
use super::source::{Location, Place, Sources};
use crate::Options;

const MOST_ERRORS: usize = 20;
const MOST_WARNINGS: usize = 50;
/// A longer line is shown in part.
const LONGEST_LINE: usize = 400;
const LONGEST_MESSAGE: usize = 1000;

/// Proof that the build has an error, so that a caller may give up without a message of its own.
#[derive(Clone, Copy, Debug)]
pub struct Reported;

pub type Checked<T> = Result<T, Reported>;

struct Message {
    is_error: bool,
    at: Location,
    text: String,
}

pub struct Report {
    messages: Vec<Message>,
    errors: usize,
    /// Set when going on would be useless or unbounded.
    pub is_fatal: bool,
    no_warnings: bool,
    warnings_are_errors: bool,
}

impl Report {
    pub fn new(options: &Options) -> Self {
        let &Options { no_warnings, warnings_are_errors, .. } = options;
        Self { messages: Vec::new(), errors: 0, is_fatal: false, no_warnings, warnings_are_errors }
    }

    pub fn error(&mut self, at: Location, text: impl Into<String>) -> Reported {
        if !self.is_fatal {
            self.messages.push(Message { is_error: true, at, text: text.into() });
            self.errors += 1;
            self.is_fatal = self.errors == MOST_ERRORS;
        }
        Reported
    }

    pub fn fatal(&mut self, at: Location, text: impl Into<String>) -> Reported {
        self.error(at, text);
        self.is_fatal = true;
        Reported
    }

    pub fn warning(&mut self, at: Location, text: impl Into<String>) {
        if self.no_warnings {
        } else if self.warnings_are_errors {
            self.error(at, text.into() + " [-Werror]");
        } else if self.messages.len() - self.errors < MOST_WARNINGS {
            self.messages.push(Message { is_error: false, at, text: text.into() });
        }
    }

    pub fn within(&mut self, limit: Limit, amount: usize, at: Location) -> Checked<()> {
        if amount > limit.most { Err(self.fatal(at, limit.message())) } else { Ok(()) }
    }

    pub fn status(&self) -> Checked<()> {
        if self.errors == 0 { Ok(()) } else { Err(Reported) }
    }

    pub fn render(&self, sources: &Sources) -> String {
        let mut log: String = self.messages.iter().map(|it| render(it, &sources.place(it.at)) + "\n").collect();
        if self.errors == MOST_ERRORS {
            log += &format!("stopped after {MOST_ERRORS} errors\n");
        }
        log
    }
}

fn render(message: &Message, place: &Place) -> String {
    let level = if message.is_error { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(&message.text[..message.text.floor_char_boundary(LONGEST_MESSAGE)]);
    let (before, after) = place.text.split_at(place.offset);
    let before = String::from_utf8_lossy(before);
    let after = String::from_utf8_lossy(&after[..after.len().min(LONGEST_LINE)]);
    let group = if before.len() > LONGEST_LINE {
        title.element(Origin::path(&**place.file).line(place.line as usize).char_column(before.chars().count() + 1))
    } else {
        let after = after.trim_end_matches('\n');
        let word = after.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(after.len());
        let marked = before.len()..before.len() + word.max(after.chars().next().map_or(0, char::len_utf8));
        let snippet = Snippet::source(format!("{before}{after}\n")).path(&**place.file).line_start(place.line as usize);
        title.element(snippet.annotation(AnnotationKind::Primary.span(marked)))
    };
    Renderer::plain().render(&[group])
}
