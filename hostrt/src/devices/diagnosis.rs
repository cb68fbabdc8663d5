//! What `quadrille doctor` reports about a board.

use std::fmt::{self, Display};

use super::System;

#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    /// Each is a label and what was found.
    pub findings: Vec<(&'static str, String)>,
    /// Whether this machine has the GPU at all.
    pub has_gpu: bool,
    /// Empty if the GPU opens.
    pub obstacles: Vec<Obstacle>,
    /// What only costs speed.
    pub advice: Vec<Obstacle>,
}

/// What keeps a program from the GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub problem: String,
    pub fix: String,
}

impl Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}. To fix it: {}", self.problem, self.fix)
    }
}

impl Obstacle {
    pub(super) fn new(problem: impl Display, fix: impl Display) -> Self {
        Self { problem: problem.to_string(), fix: fix.to_string() }
    }
}

pub(super) fn config_file(system: &dyn System) -> &'static str {
    const CURRENT: &str = "/boot/firmware/config.txt";
    if system.path(CURRENT).exists() { CURRENT } else { "/boot/config.txt" }
}

pub(super) fn linux_release(system: &dyn System) -> String {
    format!("{}, {}-bit program", system.text("/proc/sys/kernel/osrelease").trim_end(), usize::BITS)
}
