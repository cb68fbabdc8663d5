//! Finds and opens headers.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use super::{Input, Preprocessor};
use crate::c::limits::{INCLUDE_DEPTH, SMALLEST_INCLUDE, SOURCE_SIZE};
use crate::c::report::Checked;
use crate::c::source::Location;
use crate::c::token::{Kind, Token, word::*};

/// The path without `.` and with `..` resolved, which is all that an in-memory header's name can mean.
fn simplified(path: &Path) -> PathBuf {
    let mut simple = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if simple.file_name().is_some() => _ = simple.pop(),
            _ => simple.push(component),
        }
    }
    simple
}

/// A header's path, and its index in the environment if it is in memory.
pub struct Header(PathBuf, Option<usize>);

impl Preprocessor<'_> {
    pub(super) fn include(&mut self, at: Location) -> Checked<()> {
        let written = self.input.lexer.header_name();
        let line = self.line()?;
        let name = written.map_or_else(|| self.computed_header(&line, at), Ok)?;
        let Some(header) = self.find_header(&name, at)? else {
            return Err(self.report.fatal(at, format!("cannot find the header {}", String::from_utf8_lossy(&name))));
        };
        self.report.within(INCLUDE_DEPTH, self.outer.len() + 1, at)?;
        let file = self.load(&header, at)?;
        if !self.included_once.contains(&file) {
            self.count_source(self.sources.files[file].text.len().saturating_sub(SMALLEST_INCLUDE), at)?;
            self.enter(file, &header.0);
        }
        Ok(())
    }

    pub(super) fn enter(&mut self, file: usize, path: &Path) {
        self.outer.push(std::mem::replace(&mut self.input, Input::new(self.sources, file, path)));
    }

    fn count_source(&mut self, bytes: usize, at: Location) -> Checked<()> {
        self.source_bytes += bytes;
        self.report.within(SOURCE_SIZE, self.source_bytes, at)
    }

    /// The header name that macros expand to, with its delimiters.
    pub(super) fn computed_header(&mut self, tokens: &[Token], at: Location) -> Checked<Vec<u8>> {
        match self.expand_all(tokens, at)?[..] {
            [Token { kind: Kind::String, name, .. }, ..] => Ok(self.names.bytes(name).to_vec()),
            ref all @ [Token { name: LESS, .. }, .., Token { name: GREATER, .. }] => self.spell(all, at),
            _ => Err(self.report.fatal(at, "expected \"file\" or <file>")),
        }
    }

    pub(super) fn find_header(&mut self, delimited: &[u8], at: Location) -> Checked<Option<Header>> {
        self.count_source(SMALLEST_INCLUDE, at)?;
        let name = PathBuf::from(&*String::from_utf8_lossy(&delimited[1..delimited.len() - 1]));
        let beside = (delimited[0] == b'"').then(|| self.input.directory.join(&name));
        let in_memory = beside.iter().chain([&name]).map(|path| simplified(path)).find_map(|path| {
            let index = self.environment.headers.iter().position(|(name, _)| simplified(name.as_ref()) == path)?;
            Some(Header(path, Some(index)))
        });
        let searched = self.options.include_directories.iter().map(|directory| directory.join(&name));
        let mut on_disk = beside.into_iter().chain(searched).chain([name.clone()]);
        Ok(in_memory.or_else(|| on_disk.find(|path| path.is_file()).map(|path| Header(path, None))))
    }

    fn load(&mut self, Header(path, in_memory): &Header, at: Location) -> Checked<usize> {
        let identity = in_memory.is_none().then(|| path.canonicalize().ok()).flatten().unwrap_or_else(|| path.clone());
        if let Some(&file) = self.loaded.get(&identity) {
            return Ok(file);
        }
        let mut read = Vec::new();
        let bytes = match *in_memory {
            Some(index) => &self.environment.headers[index].1,
            None => std::fs::File::open(path)
                .and_then(|file| file.take(SOURCE_SIZE.most as u64 + 1).read_to_end(&mut read))
                .map(|_| &read)
                .map_err(|error| self.report.fatal(at, format!("cannot read `{}`: {error}", path.display())))?,
        };
        self.report.within(SOURCE_SIZE, bytes.len(), at)?;
        let file = self.sources.add(&path.to_string_lossy(), bytes);
        self.loaded.insert(identity, file);
        Ok(file)
    }
}
