//! Source text as a tree that can be cut without making the kernel invalid.
//!
//! Whatever keeps an operation defined, such as the `| 1` of a divisor, is in the text of its own node. So any
//! expression may stand in for another of its type.

use std::fmt;

use super::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It can be left out, or give way to a statement in it.
    Statement,
    /// A statement whose children are only free of races where they are.
    Sealed,
    Value(Type),
    /// A truth value.
    Condition,
    /// A number within bounds, of which 0 is one.
    Index,
    Fixed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub kind: Kind,
    /// With a `$` for each child.
    pub text: String,
    pub children: Vec<Node>,
}

impl Node {
    pub fn new(kind: Kind, text: impl Into<String>, children: Vec<Self>) -> Self {
        let text = text.into();
        assert_eq!(text.matches('$').count(), children.len(), "{text}");
        Self { kind, text, children }
    }

    pub fn value(ty: Type, text: impl Into<String>, children: Vec<Self>) -> Self {
        Self::new(Kind::Value(ty), text, children)
    }

    pub fn statement(text: impl Into<String>, children: Vec<Self>) -> Self {
        Self::new(Kind::Statement, text, children)
    }

    pub fn fixed(text: impl Into<String>, children: Vec<Self>) -> Self {
        Self::new(Kind::Fixed, text, children)
    }

    pub fn list(separator: &str, children: Vec<Self>) -> Self {
        Self::fixed(vec!["$"; children.len()].join(separator), children)
    }

    pub fn block(statements: Vec<Self>) -> Self {
        Self::statement("$\n".repeat(statements.len()), statements)
    }

    /// The node with a line for each statement, indented by braces.
    pub fn indented(&self) -> String {
        let (mut depth, mut result) = (0, String::new());
        for line in self.to_string().lines().filter(|line| !line.is_empty()) {
            let indent = depth - usize::from(line.starts_with('}'));
            result += &format!("{}{line}\n", "  ".repeat(indent));
            depth = depth + line.matches('{').count() - line.matches('}').count();
        }
        result
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut children = self.children.iter();
        self.text.split('$').try_for_each(|part| {
            f.write_str(part)?;
            children.next().map_or(Ok(()), |child| child.fmt(f))
        })
    }
}
