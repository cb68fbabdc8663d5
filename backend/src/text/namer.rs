//! Identifiers that are valid, unique and repeatable, whatever the source called things.

use rustc_hash::{FxHashMap, FxHashSet};

/// Longer names are cut: drivers make file names of them.
const LONGEST: usize = 200;

/// Hands out the identifiers of one scope. They match `[A-Za-z][A-Za-z0-9_]*`, which PTX and OpenCL C both take.
pub struct Namer {
    /// Must not hold for any name that starts with `q_`.
    is_reserved: fn(&str) -> bool,
    taken: FxHashSet<String>,
    /// The last suffix tried for each stem.
    suffixes: FxHashMap<String, u32>,
}

impl Namer {
    pub fn new(is_reserved: fn(&str) -> bool) -> Self {
        Self { is_reserved, taken: FxHashSet::default(), suffixes: FxHashMap::default() }
    }

    /// For an inner scope, which must not hide these names.
    pub fn avoiding<'a>(mut self, names: impl Iterator<Item = &'a String>) -> Self {
        self.taken.extend(names.cloned());
        self
    }

    /// `wanted` itself if it is valid and free, and otherwise something like it.
    pub fn name(&mut self, wanted: &str) -> String {
        let stem = self.clean(wanted);
        let mut name = stem.clone();
        while (self.is_reserved)(&name) || !self.taken.insert(name.clone()) {
            let suffix = self.suffixes.entry(stem.clone()).or_default();
            *suffix += 1;
            name = format!("{stem}_{suffix}");
            if (self.is_reserved)(&name) {
                name.insert_str(0, "q_");
            }
        }
        name
    }

    /// Names several things, such that one with a valid name never loses it to one that had to be renamed.
    pub fn name_all(&mut self, wanted: &[&str]) -> Vec<String> {
        let kept: Vec<_> = wanted.iter().map(|&name| (self.clean(name) == name).then(|| self.name(name))).collect();
        kept.into_iter().zip(wanted).map(|(kept, name)| kept.unwrap_or_else(|| self.name(name))).collect()
    }

    /// A name for something that the host never looks up. It cannot clash with a name of the target's own.
    pub fn internal(&mut self, wanted: &str) -> String {
        // Tools that cannot take a fused multiply-add are checked for one by a search of the text.
        self.name(&format!("q_{}", wanted.trim_start_matches('_').replace("fma", "fused").replace("mad", "muladd")))
    }

    fn clean(&self, wanted: &str) -> String {
        let name: String =
            wanted.chars().take(LONGEST).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic()) && !(self.is_reserved)(&name);
        if is_valid { name } else { format!("q_{name}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn valid_names_win_over_cleaned_ones() {
        let mut namer = Namer::new(|name| name == "if" || name == "a_b_2");
        let names = namer.name_all(&["a$b", "a.b", "a_b", "if", "q_if", "", "_", "7up", "größe", "a_b_1"]);
        assert_eq!(names, ["q_a_b_2", "a_b_3", "a_b", "q_if_1", "q_if", "q_", "q__", "q_7up", "gr__e", "a_b_1"]);
    }
}
