//! A program's text, kept for profiles.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::sync::lock;
use crate::{LaunchStats, Source};

/// A larger header on disk is left out.
const MOST_FILE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub(crate) struct Sources {
    /// By name. A file whose lines cannot be told has none.
    files: Mutex<BTreeMap<String, Vec<String>>>,
    checksum: u32,
    is_reported: AtomicBool,
}

/// SPIR-V has no lines, and after `#line` their numbers are another file's.
fn lines_of(bytes: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\0');
    let renumbers = |line: &str| {
        let directive = line.trim_start().strip_prefix('#').unwrap_or_default().trim_start();
        directive.starts_with("line") || directive.starts_with(|first: char| first.is_ascii_digit())
    };
    if text.contains('\0') || text.lines().any(renumbers) { Vec::new() } else { text.lines().map(Into::into).collect() }
}

fn read_header(name: &str) -> Vec<String> {
    let mut bytes = Vec::new();
    let is_small_file = std::fs::metadata(name).is_ok_and(|data| data.is_file() && data.len() <= MOST_FILE_BYTES);
    let read = is_small_file.then(|| std::fs::File::open(name)?.take(MOST_FILE_BYTES).read_to_end(&mut bytes));
    if matches!(read, Some(Ok(_))) { lines_of(&bytes) } else { Vec::new() }
}

impl Sources {
    pub fn of(source: &Source) -> Self {
        let headers = source.headers.iter().map(|(name, bytes)| (name.clone(), lines_of(bytes)));
        Self::new(headers.chain([(source.name.into(), lines_of(source.bytes))]))
    }

    pub fn joined<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        Self::new(parts.flat_map(|part| lock(&part.files).clone()))
    }

    fn new(texts: impl Iterator<Item = (String, Vec<String>)>) -> Self {
        let (mut files, mut checksum) = (BTreeMap::<_, Vec<_>>::new(), crc32fast::Hasher::new());
        for (name, lines) in texts {
            lines.iter().for_each(|line| [line.as_bytes(), b"\n"].iter().for_each(|bytes| checksum.update(bytes)));
            let is_ambiguous = files.get(&name).is_some_and(|other| *other != lines);
            files.insert(name, if is_ambiguous { Vec::new() } else { lines });
        }
        Self { files: Mutex::new(files), checksum: checksum.finalize(), is_reported: AtomicBool::new(false) }
    }

    /// Adds the text to a launch's profile. A program that came as a binary has none.
    pub fn annotate(&self, stats: &mut LaunchStats) {
        let mut files = lock(&self.files);
        if files.is_empty() || stats.lines.is_empty() {
            return;
        }
        for line in stats.lines.iter_mut().filter(|line| line.line > 0) {
            let texts = files.entry(line.file.clone()).or_insert_with(|| read_header(&line.file));
            line.text = texts.get(line.line as usize - 1).cloned().unwrap_or_default();
        }
        stats.program = Some(self.checksum);
        if !self.is_reported.swap(true, Ordering::Relaxed) {
            stats.sources = files.iter().map(|(name, lines)| (name.clone(), lines.join("\n"))).collect();
        }
    }
}
