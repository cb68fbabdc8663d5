//! Follows a whole group through a kernel, to learn which work-item stored what each load of a local array reads.
//!
//! Every address must follow from the local id. A *variable* stands for one way to give each work-item a cell, and
//! holds what the work-item last stored there. At a barrier, the variables that have changed can be *published*. A
//! load then reads its own work-item's variable, or another's as it was last published.
//!
//! Between barriers the statements are taken in order, each for all work-items, which is one of the orders that
//! OpenCL allows. An `if` or a loop with a barrier is taken by the whole group or by nobody.
//!
//! A store that may not happen moves its cell to its variable all the same. Until the next barrier the variable is
//! then *pending*: where it was not written, it stands for the cell's earlier source.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::LANES;
use super::columns::{Columns, Truth};
use crate::opt::local_arrays::Column;
use crate::structured::{Region, Statement};
use crate::{Function, Op, Value};

/// How many words a trace may follow for each work-item.
const FUEL: u32 = 20_000;
/// With more variables than this, a work-item reads even its own from where they were published, to spare registers.
const MOST_KEPT: usize = 12;

pub type Variable = usize;

/// A variable of a work-item.
#[derive(Clone, Copy, PartialEq)]
pub struct Source {
    pub variable: Variable,
    pub item: usize,
    /// It is read as it was last published.
    pub is_published: bool,
}

/// One cell for each work-item. It is `None` where any value will do.
pub type Read = Vec<Option<Source>>;
pub type Pending = BTreeMap<Variable, Read>;

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Empty,
    Held(Source),
    /// Its source depends on the way that the group came.
    Mixed,
}

#[derive(Clone, PartialEq)]
struct State {
    cells: Vec<Cell>,
    changed: BTreeSet<Variable>,
    /// Where each variable may have been published last. One that is missing, or has `None`, may not have been.
    barriers: BTreeMap<Variable, BTreeSet<Option<Value>>>,
    pending: Pending,
}

impl State {
    fn join(&self, other: &Self) -> Option<Self> {
        let cell = |(&a, &b): (&Cell, &Cell)| match (a, b) {
            (Cell::Empty, cell) | (cell, Cell::Empty) => cell,
            (Cell::Held(a), Cell::Held(b)) if (a.variable, a.item) == (b.variable, b.item) => {
                Cell::Held(Source { is_published: a.is_published && b.is_published, ..a })
            }
            _ => Cell::Mixed,
        };
        let never = BTreeSet::from([None]);
        let barriers = self.barriers.keys().chain(other.barriers.keys()).map(|variable| {
            let [a, b] = [self, other].map(|state| state.barriers.get(variable).unwrap_or(&never));
            (*variable, a | b)
        });
        (self.pending == other.pending).then(|| Self {
            cells: self.cells.iter().zip(&other.cells).map(cell).collect(),
            changed: &self.changed | &other.changed,
            barriers: barriers.collect(),
            pending: self.pending.clone(),
        })
    }
}

/// What others read of a variable.
#[derive(Default)]
pub struct Demand {
    /// Where it must be published. `None` stands for a read that may come before any.
    pub barriers: BTreeSet<Option<Value>>,
    pub items: BTreeSet<usize>,
}

pub struct Load {
    /// One for each word that it touches.
    pub reads: Vec<Read>,
    /// Of the first word.
    pub skipped_bytes: u64,
    /// Empty unless it matters.
    pub pending: Pending,
}

#[derive(Default)]
pub struct Trace {
    pub variables: usize,
    /// The variable of each word.
    pub stores: FxHashMap<Value, Vec<Variable>>,
    pub loads: FxHashMap<Value, Load>,
    pub barriers: FxHashMap<Value, Pending>,
    /// The variables that had changed at each barrier. Their values are not needed after it, unless they are `lasting`.
    pub spent: FxHashMap<Value, BTreeSet<Variable>>,
    pub lasting: BTreeSet<Variable>,
    pub demands: BTreeMap<Variable, Demand>,
    /// What each access costs if the array stays where rows of 16 words are read and written whole.
    pub row_costs: FxHashMap<Value, u32>,
}

impl Trace {
    pub fn pending(&self) -> impl Iterator<Item = &Pending> {
        self.barriers.values().chain(self.loads.values().map(|load| &load.pending))
    }

    /// Each with the work-item that reads it.
    pub fn published_sources(&self) -> impl Iterator<Item = (usize, Source)> {
        let reads = self.loads.values().flat_map(|load| &load.reads).chain(self.pending().flat_map(Pending::values));
        let sources =
            reads.flat_map(|read| read.iter().enumerate().filter_map(|(item, &source)| Some((item, source?))));
        sources.filter(|it| it.1.is_published)
    }
}

/// A local array whose accesses are all whole cells.
pub struct Array<'a> {
    pub accesses: &'a FxHashSet<Value>,
    pub bytes: u32,
    pub cell_bytes: u32,
}

struct Tracer<'a, 'c> {
    function: &'a Function,
    array: &'a Array<'a>,
    columns: &'a mut Columns<'c>,
    pointer_bits: u32,
    variables: FxHashMap<Column, Variable>,
    trace: Trace,
    fuel: u32,
}

/// `None` if the source of some load is not known, or a store may stray.
pub fn trace(function: &Function, tree: &Region, columns: &mut Columns, array: &Array, bits: u32) -> Option<Trace> {
    let cells = vec![Cell::Empty; (array.bytes / array.cell_bytes) as usize];
    let mut state = State { cells, changed: BTreeSet::new(), barriers: BTreeMap::new(), pending: Pending::new() };
    let (everyone, variables, trace) = (vec![Truth::Yes; columns.items()], FxHashMap::default(), Trace::default());
    let mut tracer = Tracer { function, array, columns, pointer_bits: bits, variables, trace, fuel: FUEL };
    tracer.region(tree, &everyone, &mut state)?;
    Some(Trace { variables: tracer.variables.len(), ..tracer.trace })
}

impl Tracer<'_, '_> {
    /// Whether a region has a barrier, and whether it has that or an access.
    fn contents(&self, region: &Region) -> (bool, bool) {
        let (mut has_barrier, mut has_access) = (false, false);
        region.walk(&mut |statement| {
            if let Statement::Inst(value) = statement {
                has_barrier |= matches!(self.function.values[*value].op, Op::Barrier(_));
                has_access |= self.array.accesses.contains(value);
            }
        });
        (has_barrier, has_barrier || has_access)
    }

    fn region(&mut self, region: &Region, active: &[Truth], state: &mut State) -> Option<()> {
        for statement in &region.statements {
            match statement {
                Statement::Inst(value) => self.inst(*value, active, state)?,
                Statement::If { condition, then, otherwise, .. } => match [then, otherwise].map(|it| self.contents(it))
                {
                    [(_, false), (_, false)] => {}
                    [(false, _), (false, _)] => {
                        let holds = self.columns.truth(*condition);
                        let both =
                            |flip: fn(Truth) -> Truth| active.iter().zip(&holds).map(move |(a, &b)| flip(b).min(*a));
                        self.region(then, &Vec::from_iter(both(|truth| truth)), state)?;
                        self.region(otherwise, &Vec::from_iter(both(Truth::not)), state)?;
                    }
                    _ => {
                        let mut other = state.clone();
                        self.region(then, active, state)?;
                        self.region(otherwise, active, &mut other)?;
                        *state = self.join(state, &other)?;
                    }
                },
                Statement::Loop { body, .. } if self.contents(body).1 => loop {
                    self.fuel = self.fuel.checked_sub(LANES as u32)?;
                    let top = state.clone();
                    self.region(body, active, state)?;
                    let next = self.join(&top, state)?;
                    if next == top {
                        break;
                    }
                    *state = next;
                },
                Statement::Loop { .. } => {}
            }
        }
        Some(())
    }

    fn join(&mut self, a: &State, b: &State) -> Option<State> {
        // Such a variable is published again on the way that did not change it.
        self.trace.lasting.extend(a.changed.symmetric_difference(&b.changed));
        a.join(b)
    }

    fn inst(&mut self, value: Value, active: &[Truth], state: &mut State) -> Option<()> {
        let inst = &self.function.values[value];
        if matches!(inst.op, Op::Barrier(_)) {
            self.trace.barriers.insert(value, std::mem::take(&mut state.pending));
            self.trace.spent.insert(value, state.changed.clone());
            state.barriers.extend(std::mem::take(&mut state.changed).into_iter().map(|it| (it, [Some(value)].into())));
            for cell in &mut state.cells {
                if let Cell::Held(source) = cell {
                    source.is_published = true;
                }
            }
        }
        if !self.array.accesses.contains(&value) {
            return Some(());
        }
        let (offsets, unit) = (self.columns.of(inst.args[0])?, u64::from(self.array.cell_bytes));
        let stored = inst.args.get(1).map(|&stored| self.function.type_of(stored));
        let first = offsets.iter().zip(active).find(|it| *it.1 != Truth::No);
        let skipped_bytes = first.filter(|_| stored.is_none() && unit == 4).map_or(0, |it| it.0 % unit);
        let words = (stored.unwrap_or(inst.ty).bytes(self.pointer_bits) + skipped_bytes as u32).div_ceil(4);
        self.fuel = self.fuel.checked_sub(words)?;
        let is_aligned = |(offset, &active): (&u64, &Truth)| active == Truth::No || offset % unit == skipped_bytes;
        offsets.iter().zip(active).all(is_aligned).then_some(())?;
        let cells = |word: u32| -> Column { offsets.iter().map(|offset| offset / unit + u64::from(word)).collect() };
        self.trace.row_costs.insert(value, words * row_cost(&cells(0), active, stored.is_some(), unit == 4));
        if stored.is_some() {
            let variables = (0..words).map(|word| self.store(cells(word), active, state)).collect::<Option<_>>()?;
            self.trace.stores.insert(value, variables);
            return Some(());
        }
        let reads = (0..words).map(|word| self.read(&cells(word), active, state)).collect::<Option<Vec<_>>>()?;
        let is_pending = state.pending.keys().any(|&variable| reads.iter().any(|read| reads_own(read, variable)));
        let pending = if is_pending { state.pending.clone() } else { Pending::new() };
        self.trace.loads.insert(value, Load { reads, skipped_bytes, pending });
        Some(())
    }

    fn read(&mut self, cells: &[u64], active: &[Truth], state: &State) -> Option<Read> {
        let source = |(item, &cell): (usize, &u64)| match state.cells.get(cell as usize) {
            _ if active[item] == Truth::No => Some(None),
            None | Some(Cell::Empty) => Some(None),
            Some(&Cell::Held(source)) if source.item == item || source.is_published => Some(Some(source)),
            _ => None,
        };
        let mut read = cells.iter().enumerate().map(source).collect::<Option<Read>>()?;
        let is_own = |(item, source): (usize, &Option<Source>)| source.is_none_or(|source| source.item == item);
        if read.iter().enumerate().all(is_own) && self.variables.len() <= MOST_KEPT {
            self.trace.lasting.extend(read.iter().flatten().filter(|it| it.is_published).map(|it| it.variable));
            read.iter_mut().flatten().for_each(|source| source.is_published = false);
        }
        for source in read.iter().flatten().filter(|source| source.is_published) {
            let demand = self.trace.demands.entry(source.variable).or_default();
            demand.barriers.extend(state.barriers.get(&source.variable)?);
            demand.items.insert(source.item);
        }
        Some(read)
    }

    fn store(&mut self, cells: Column, active: &[Truth], state: &mut State) -> Option<Variable> {
        let count = self.variables.len();
        let variable = *self.variables.entry(cells.clone()).or_insert(count);
        let held = |item: usize| match state.cells.get(cells[item] as usize) {
            Some(&Cell::Held(source)) => Some(source),
            _ => None,
        };
        let is_kept = |item: usize| held(item).is_some_and(|it| (it.variable, it.item) == (variable, item));
        // Its own older values are got back from where they were published, like those of cells that move to it.
        let is_older =
            |item: usize| is_kept(item) && active[item] != Truth::Yes && held(item).is_some_and(|it| it.is_published);
        let lets_go = self.variables.len() > MOST_KEPT && !state.changed.contains(&variable);
        if !lets_go && !state.changed.contains(&variable) && (0..cells.len()).any(is_older) {
            self.trace.lasting.insert(variable);
        }
        let needs_earlier = |item: usize| active[item] == Truth::Maybe && !is_kept(item) || lets_go && is_older(item);
        let needy = (0..cells.len()).map(|item| if needs_earlier(item) { Truth::Yes } else { Truth::No });
        let earlier = self.read(&cells, &Vec::from_iter(needy), state)?;
        // Whether a variable was written tells nothing once another has taken its cell in between.
        if state.changed.contains(&variable) && earlier.iter().flatten().any(|source| !source.is_published) {
            return None;
        }
        if earlier.iter().any(Option::is_some) {
            // One that stands for this variable means it as it is now.
            if state.pending.iter().any(|(&other, read)| other != variable && reads_own(read, variable)) {
                return None;
            }
            let own = |item| is_kept(item).then_some(Source { variable, item, is_published: false });
            let kept: Read = (0..cells.len()).map(own).collect();
            let pending = state.pending.entry(variable).or_insert(kept);
            pending.iter_mut().zip(earlier).for_each(|(source, earlier)| *source = earlier.or(*source));
        }
        for (item, &cell) in cells.iter().enumerate().filter(|&(item, _)| active[item] != Truth::No) {
            let cell = state.cells.get_mut(cell as usize)?;
            // Of two work-items that store to one cell, the one that is sure to may win.
            if active[item] == Truth::Maybe && matches!(cell, Cell::Held(it) if it.item != item && !it.is_published) {
                return None;
            }
            *cell = Cell::Held(Source { variable, item, is_published: false });
        }
        state.changed.insert(variable);
        Some(variable)
    }
}

fn reads_own(read: &Read, variable: Variable) -> bool {
    read.iter().flatten().any(|source| source.variable == variable && !source.is_published)
}

/// In slots of the whole chip. Several processors share a large group's rows, and take turns to change parts of one.
fn row_cost(cells: &[u64], active: &[Truth], is_store: bool, are_words: bool) -> u32 {
    let is_shared = cells.len() > 4 * LANES;
    let batch = |(cells, active): (&[u64], &[Truth])| {
        let lanes = || (0u64..).zip(cells).zip(active).filter(|lane| *lane.1 != Truth::No).map(|lane| lane.0);
        let distinct = |key: fn(u64, u64) -> u64| BTreeSet::from_iter(lanes().map(|(lane, &at)| key(lane, at))).len();
        let moves = distinct(|lane, cell| cell.wrapping_sub(lane)).min(distinct(|_, cell| cell)) as u32;
        let is_row = lanes().count() == LANES && cells[0].is_multiple_of(LANES as u64);
        match (moves, is_store) {
            (0, _) => 0,
            (_, true) if !are_words => 150,
            (1, true) if !is_row && is_shared => 30,
            (1, _) if are_words => 1,
            (_, true) if is_shared => 150,
            (_, true) => 5 * moves,
            (_, false) if is_shared => 16,
            (_, false) => moves,
        }
    };
    cells.chunks(LANES).zip(active.chunks(LANES)).map(batch).sum()
}
