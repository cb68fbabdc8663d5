//! Makes a failing case small.

use std::time::{Duration, Instant};

use quadrille_hostrt::QpuOptions;

use super::tree::{Kind, Node};
use super::{Case, Checker, Failure, Knowledge, Verdict, Way};

/// How much of a message, without its numbers, tells one kind of failure from another.
const SIGNATURE_LETTERS: usize = 11;

struct Shrinker<'a> {
    checker: &'a mut Checker,
    case: Case,
    failure: Failure,
    deadline: Instant,
}

/// The smallest case found within `time` that fails as this one does.
pub fn shrink(checker: &mut Checker, case: Case, failure: Failure, time: Duration) -> (Case, Failure) {
    let mut shrinker = Shrinker { checker, case, failure, deadline: Instant::now() + time };
    shrinker.loosen_way();
    shrinker.visit(&mut Vec::new(), true);
    loop {
        let before = shrinker.case.tree.clone();
        shrinker.visit(&mut Vec::new(), false);
        if shrinker.case.tree == before {
            break;
        }
    }
    shrinker.loosen_way();
    (shrinker.case, shrinker.failure)
}

fn signature(message: &str) -> String {
    message.chars().filter(char::is_ascii_alphabetic).take(SIGNATURE_LETTERS).collect()
}

fn node_at<'a>(root: &'a mut Node, path: &[usize]) -> &'a mut Node {
    path.iter().fold(root, |node, &index| &mut node.children[index])
}

/// The outermost nodes below `node` that can take the place of a node of `kind`.
fn stand_ins(node: &Node, kind: Kind, found: &mut Vec<Node>) {
    for child in node.children.iter().filter(|child| !child.text.is_empty()) {
        match child.kind {
            own if own == kind => found.push(child.clone()),
            Kind::Sealed => {}
            _ => stand_ins(child, kind, found),
        }
    }
}

fn replacements(node: &Node) -> Vec<Node> {
    let leaves = match node.kind {
        Kind::Statement | Kind::Sealed => vec![String::new()],
        Kind::Value(ty) => vec![ty.literal(0), ty.literal(u64::from(!ty.is_float()))],
        Kind::Condition => vec!["0".into(), "1".into()],
        Kind::Index => vec!["0".into()],
        Kind::Fixed => Vec::new(),
    };
    if leaves.contains(&node.text) {
        return Vec::new();
    }
    let mut found: Vec<_> = leaves.into_iter().map(|text| Node::new(node.kind, text, Vec::new())).collect();
    found.dedup();
    if matches!(node.kind, Kind::Value(_) | Kind::Condition)
        || (node.kind == Kind::Statement && !node.text.starts_with('$'))
    {
        stand_ins(node, node.kind, &mut found);
    }
    found
}

impl Shrinker<'_> {
    fn still_fails(&mut self, way: Way) -> bool {
        if Instant::now() > self.deadline || self.checker.is_device_lost() {
            return false;
        }
        match self.checker.check(&self.case, &[way]) {
            Verdict::Failed(failure) if signature(&failure.message) == signature(&self.failure.message) => {
                self.failure = failure;
                true
            }
            _ => false,
        }
    }

    fn loosen_way(&mut self) {
        for setting in 0..5 {
            let Way::Emulator { board, seed, mut knowledge, mut qpu } = self.failure.way else { return };
            match setting {
                0 => qpu.register_limit = None,
                1 => qpu.lanes = None,
                2 => qpu.batches = None,
                3 => qpu.fuel = QpuOptions::default().fuel,
                _ => knowledge = Knowledge::All,
            }
            let way = Way::Emulator { board, seed, knowledge, qpu };
            if way != self.failure.way {
                self.still_fails(way);
            }
        }
    }

    fn replace(&mut self, path: &[usize], replacement: Node) -> bool {
        let old = std::mem::replace(node_at(&mut self.case.tree, path), replacement);
        let is_kept = self.still_fails(self.failure.way);
        if !is_kept {
            *node_at(&mut self.case.tree, path) = old;
        }
        is_kept
    }

    /// Children go last to first, since uses follow declarations.
    fn visit(&mut self, path: &mut Vec<usize>, only_statements: bool) {
        let kind = node_at(&mut self.case.tree, path).kind;
        if only_statements && matches!(kind, Kind::Value(_) | Kind::Condition | Kind::Index) {
            return;
        }
        while replacements(node_at(&mut self.case.tree, path)).into_iter().any(|node| self.replace(path, node)) {}
        for index in (0..node_at(&mut self.case.tree, path).children.len()).rev() {
            path.push(index);
            self.visit(path, only_statements);
            path.pop();
        }
    }
}
