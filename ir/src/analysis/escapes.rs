//! The values that each loop of a structured function hands to later code.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::structured::{Region, Statement};
use crate::{Function, Value};

pub struct Escapes {
    live_out: FxHashMap<usize, Vec<Value>>,
}

impl Escapes {
    pub fn of(function: &Function, tree: &Region) -> Self {
        let mut walk = Walk {
            function,
            loops: Vec::new(),
            current: None,
            home: SecondaryMap::new(),
            live_out: FxHashMap::default(),
        };
        walk.region(tree);
        Self { live_out: walk.live_out }
    }

    /// The values of the loop with this body that are read after it.
    pub fn live_out(&self, body: &Region) -> &[Value] {
        self.live_out.get(&address_of(body)).map_or(&[], Vec::as_slice)
    }
}

/// A loop is known by the address of its body.
pub(super) fn address_of(body: &Region) -> usize {
    std::ptr::from_ref(body).addr()
}

struct Walk<'a> {
    function: &'a Function,
    /// Each loop's body, its parent, and whether the walk is inside it.
    loops: Vec<(usize, Option<usize>, bool)>,
    current: Option<usize>,
    /// The innermost loop that a value is not yet known to leave.
    home: SecondaryMap<Value, Option<usize>>,
    live_out: FxHashMap<usize, Vec<Value>>,
}

impl Walk<'_> {
    fn define(&mut self, values: &[Value]) {
        for &value in values {
            self.home[value] = self.current;
        }
    }

    fn read(&mut self, values: &[Value]) {
        for &value in values {
            while let Some((body, parent, false)) = self.home[value].map(|index| self.loops[index]) {
                self.live_out.entry(body).or_default().push(value);
                self.home[value] = parent;
            }
        }
    }

    fn region(&mut self, region: &Region) {
        for statement in &region.statements {
            match statement {
                Statement::Inst(value) => {
                    self.read(&self.function.values[*value].args);
                    self.define(&[*value]);
                }
                Statement::If { condition, then, otherwise, results } => {
                    self.read(&[*condition]);
                    self.region(then);
                    self.region(otherwise);
                    self.define(results);
                }
                Statement::Loop { params, initial, body, repeat, .. } => {
                    self.read(initial);
                    let (index, parent) = (self.loops.len(), self.current);
                    self.loops.push((address_of(body), parent, true));
                    self.current = Some(index);
                    self.define(params);
                    self.region(body);
                    self.read(&[*repeat]);
                    self.loops[index].2 = false;
                    self.current = parent;
                }
            }
        }
        self.read(&region.results);
    }
}
