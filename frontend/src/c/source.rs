//! Source files after the first phases of translation, and the way from a location back to its line.

use std::rc::Rc;

/// An offset into all the files of a build, laid end to end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location(pub u32);

/// From this line of a file on, `#line` gives lines another name and number.
struct Renumbering {
    from_line: usize,
    name: Rc<str>,
    number: u32,
}

pub struct File {
    pub start: u32,
    /// With `\n` for every line ending, and without trigraphs or continuations.
    pub text: Rc<[u8]>,
    /// Where in `text` each line of the original begins.
    line_starts: Vec<u32>,
    numbering: Vec<Renumbering>,
}

/// A location as the user sees it.
pub struct Place<'a> {
    pub file: &'a Rc<str>,
    pub line: u32,
    /// In bytes, from 0.
    pub offset: usize,
    pub text: &'a [u8],
}

#[derive(Default)]
pub struct Sources {
    pub files: Vec<File>,
}

impl Sources {
    /// Returns the new file's index.
    pub fn add(&mut self, name: &str, bytes: &[u8]) -> usize {
        let start = self.files.last().map_or(0, |last| last.start + last.text.len() as u32 + 1);
        let (text, line_starts) = clean(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
        let numbering = vec![Renumbering { from_line: 0, name: name.into(), number: 1 }];
        self.files.push(File { start, text: text.into(), line_starts, numbering });
        self.files.len() - 1
    }

    /// The indices of the file and of its line.
    fn find(&self, at: Location) -> (usize, usize) {
        let index = self.files.partition_point(|file| file.start <= at.0) - 1;
        let file = &self.files[index];
        (index, file.line_starts.partition_point(|&start| start <= at.0 - file.start) - 1)
    }

    /// Gives a number, and perhaps a file name, to the line after this location.
    pub fn renumber(&mut self, at: Location, number: u32, name: Option<Rc<str>>) {
        let name = name.unwrap_or_else(|| self.place(at).file.clone());
        let (file, line) = self.find(at);
        let numbering = &mut self.files[file].numbering;
        if numbering.last().is_some_and(|last| last.from_line <= line) {
            numbering.push(Renumbering { from_line: line + 1, name, number });
        }
    }

    pub fn place(&self, at: Location) -> Place<'_> {
        let (file, line) = self.find(at);
        let file = &self.files[file];
        let numbering = &file.numbering[file.numbering.partition_point(|it| it.from_line <= line) - 1];
        let start = file.line_starts[line] as usize;
        let end = file.line_starts.get(line + 1).map_or(file.text.len(), |&next| next as usize);
        Place {
            file: &numbering.name,
            line: numbering.number.saturating_add((line - numbering.from_line) as u32),
            offset: (at.0 - file.start) as usize - start,
            text: &file.text[start..end],
        }
    }
}

fn line_ending(bytes: &[u8]) -> Option<&[u8]> {
    match bytes {
        [b'\r', b'\n', rest @ ..] | [b'\r' | b'\n', rest @ ..] => Some(rest),
        _ => None,
    }
}

fn trigraph(last: u8) -> Option<u8> {
    b"=(/)'<!>-".iter().position(|&it| it == last).map(|index| b"#[\\]^{|}~"[index])
}

fn clean(mut rest: &[u8]) -> (Vec<u8>, Vec<u32>) {
    let mut text = Vec::with_capacity(rest.len());
    let mut line_starts = vec![0];
    while let Some(plain) = rest.iter().position(|byte| matches!(byte, b'\n' | b'\r' | b'\\' | b'?')) {
        text.extend_from_slice(&rest[..plain]);
        rest = &rest[plain..];
        if let Some(next_line) = line_ending(rest) {
            text.push(b'\n');
            line_starts.push(text.len() as u32);
            rest = next_line;
            continue;
        }
        let (byte, length) = match *rest {
            [b'?', b'?', last, ..] => trigraph(last).map_or((b'?', 1), |byte| (byte, 3)),
            _ => (rest[0], 1),
        };
        rest = &rest[length..];
        let blanks = rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        match line_ending(&rest[blanks..]).filter(|_| byte == b'\\') {
            Some(next_line) => {
                line_starts.push(text.len() as u32);
                rest = next_line;
            }
            None => text.push(byte),
        }
    }
    text.extend_from_slice(rest);
    (text, line_starts)
}
