//! Writes kernels that are free of undefined behaviour and races by construction.
//!
//! Each kernel uses a random few of the types and productions, so that narrow special cases of the compiler come up
//! as often as mixtures of everything.

mod control;
mod declaration;
mod expression;
mod extensions;
mod floats;
mod function;
mod group;
mod launch;
mod library;
mod memory;
mod operation;
mod pattern;
mod statement;

use fastrand::Rng;

use super::tree::Node;
use super::types::{Class, Type};
use super::{Argument, Case};
use extensions::Extensions;
use floats::FloatUse;
use launch::Launch;
use memory::{Array, Sharing};

/// Something that can be read, and perhaps assigned.
#[derive(Clone)]
struct Place {
    /// With a `$` for each index.
    text: String,
    /// The number of values that each index may take.
    extents: Vec<usize>,
    ty: Type,
    is_writable: bool,
    /// The same throughout a group.
    is_uniform: bool,
    /// An integer that is at least 0 and less than this.
    limit: Option<usize>,
}

impl Place {
    fn variable(text: impl Into<String>, ty: Type) -> Self {
        Self { text: text.into(), extents: Vec::new(), ty, is_writable: true, is_uniform: false, limit: None }
    }

    fn counter(text: impl Into<String>, ty: Type, limit: usize, is_uniform: bool) -> Self {
        Self { is_writable: false, is_uniform, limit: Some(limit), ..Self::variable(text, ty) }
    }
}

/// What the code at some point may do.
#[derive(Clone, Default)]
struct Scope {
    places: Vec<Place>,
    /// Variables of the kernel's struct type.
    records: Vec<Place>,
    /// One for each array.
    sharing: Vec<Sharing>,
    /// Statements that leave the enclosing ones: `break`, `continue` and `goto`.
    jumps: Vec<String>,
    /// What `return` takes, if it may be used.
    returns: Option<Option<Type>>,
    /// All of a group gets here together.
    is_converged: bool,
    /// Expressions must be the same throughout a group.
    wants_uniform: bool,
    /// How often the code may run.
    trips: usize,
    depth: u32,
    call_depth: u32,
}

struct Generator {
    rng: Rng,
    launch: Launch,
    elements: Vec<Type>,
    float_use: FloatUse,
    extensions: Extensions,
    widths: Vec<usize>,
    /// The fields of the kernel's struct type.
    fields: Vec<Place>,
    arrays: Vec<Array>,
    functions: Vec<Node>,
    pure_functions: Vec<function::Signature>,
    /// Decides which productions this kernel uses.
    swarm: u64,
    statements_left: usize,
    expression_depth: u32,
    names: usize,
    scope: Scope,
}

/// A way to write something, with its weight. It gives up where it does not fit.
type Production<A> = (u32, fn(&mut Generator, A) -> Option<Node>);

/// Seeds from this one on also use sub-groups, `half`, generic pointers and images.
pub const FIRST_EXTENSION_SEED: u64 = 500_000_000;
/// Seeds from this one on give the shapes that libraries ship.
pub const FIRST_LIBRARY_SEED: u64 = 1_000_000_000;

pub fn generate(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    if seed >= FIRST_LIBRARY_SEED {
        return library::generate(rng);
    }
    let extensions = if seed >= FIRST_EXTENSION_SEED { Extensions::new(&mut rng) } else { Extensions::default() };
    let launch = Launch::new(&mut rng, extensions.sub_groups);
    let mut generator = Generator {
        elements: element_types(&mut rng),
        float_use: FloatUse::new(&mut rng),
        widths: match rng.u32(..8) {
            0..=3 => vec![1],
            4 => vec![4 << rng.u32(..3)],
            5 | 6 => vec![1, 1, 1, [2, 3, 4, 4, 8, 16][rng.usize(..6)]],
            _ => vec![1, 1, 1, 1, 2, 3, 4],
        },
        swarm: rng.u64(..),
        statements_left: [2, 3, 4, 6, 8, 12, 16, 28][rng.usize(..8)],
        expression_depth: [1, 1, 2, 2, 2, 3][rng.usize(..6)],
        scope: Scope { is_converged: true, trips: 1, ..Scope::default() },
        fields: Vec::new(),
        arrays: Vec::new(),
        functions: Vec::new(),
        pure_functions: Vec::new(),
        names: 0,
        extensions,
        launch,
        rng,
    };
    generator.case()
}

fn element_types(rng: &mut Rng) -> Vec<Type> {
    let one = |rng: &mut Rng| {
        let class = if rng.bool() { Class::Signed } else { Class::Unsigned };
        match rng.u32(..60) {
            0 => Type::scalar(Class::Float, 64),
            1..=10 => Type::scalar(Class::Float, 32),
            11..=20 => Type::scalar(class, 8),
            21..=30 => Type::scalar(class, 16),
            31..=37 => Type::scalar(class, 64),
            _ => Type::scalar(class, 32),
        }
    };
    (0..rng.u32(1..=4)).map(|_| one(rng)).collect()
}

impl Generator {
    fn case(&mut self) -> Case {
        let record = self.record_type();
        self.choose_arrays();
        let words = [self.rng.u32(..8), Type::UINT.sample(&mut self.rng) as u32];
        self.scope.places = self.parameter_places();
        let body = self.kernel_body(words[0]);
        let mut arguments = self.array_arguments();
        arguments.extend(self.image_arguments());
        arguments.push(Argument::Buffer(vec![0; 4 * self.launch.items()]));
        arguments.extend(words.map(Argument::Word));
        let source = format!(
            "#pragma OPENCL FP_CONTRACT OFF\n{}$$$$kernel {}void {}({}{}global uint *out, int n, uint m) {{\n$}}\n",
            self.extensions.definitions(),
            self.launch.attribute(self.rng.u32(..8) == 0),
            Case::KERNEL,
            self.array_parameters(true),
            self.extensions.parameters(),
        );
        let functions = Node::block(std::mem::take(&mut self.functions));
        let tree = Node::fixed(source, vec![self.macros(), record, self.tables(), functions, body]);
        let Launch { global, local, offset, .. } = self.launch.clone();
        let options = if self.extensions.generic { "-cl-std=CL2.0" } else { "" };
        Case { tree, options, global, local, offset, arguments, floats: self.float_use.floats() }
    }

    fn macros(&self) -> Node {
        let lines = self.launch.macros().into_iter().chain([self.float_use.tame_macro()]);
        Node::block(lines.map(|line| Node::statement(line, Vec::new())).collect())
    }

    /// What every function can see.
    fn parameter_places(&self) -> Vec<Place> {
        let any = Place { is_writable: false, is_uniform: true, ..Place::variable("m", Type::UINT) };
        vec![Place::counter("n", Type::INT, 8, true), any]
    }

    fn kernel_body(&mut self, n: u32) -> Node {
        let start = if self.launch.cooperates { self.prepare_local_arrays() } else { self.launch.guard(n) };
        let variables = if self.one_in(12) { self.rng.usize(20..70) } else { self.rng.usize(1..5) };
        let mut statements: Vec<_> = (0..variables).filter_map(|_| self.variable(())).collect();
        self.scope.returns = (!self.launch.cooperates).then_some(None);
        statements.extend(self.launch.cooperates.then(|| self.phases(())).flatten());
        while self.statements_left > 0 {
            statements.push(self.statement());
        }
        (self.scope.returns, self.scope.is_converged, self.statements_left) = (Some(None), false, 1);
        statements.push(self.statement());
        statements.extend(self.shared_atomic(()));
        statements.extend(self.image_write());
        statements.push(self.results());
        Node::fixed("$$", vec![start, Node::block(statements)])
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn find_place(&mut self, suits: &dyn Fn(&Place) -> bool) -> Option<Place> {
        let is_usable = |place: &&Place| suits(place) && (place.is_uniform || !self.scope.wants_uniform);
        let places: Vec<_> = self.scope.places.iter().filter(is_usable).collect();
        self.rng.choice(places).cloned()
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn element_type(&mut self) -> Type {
        self.elements[self.rng.usize(..self.elements.len())]
    }

    fn any_type(&mut self) -> Type {
        self.element_type().with_width(self.widths[self.rng.usize(..self.widths.len())])
    }

    /// Tries the productions that this kernel uses, which always include the first.
    fn produce<A: Copy>(&mut self, productions: &[Production<A>], argument: A) -> Option<Node> {
        let mut swarm = Rng::with_seed(self.swarm + productions.len() as u64);
        let weight = |(index, &(weight, _)): (usize, &Production<A>)| weight * swarm.u32(u32::from(index == 0)..3);
        let weights: Vec<u32> = productions.iter().enumerate().map(weight).collect();
        (0..4).find_map(|_| {
            let mut left = self.rng.u32(..weights.iter().sum::<u32>());
            let index =
                weights.iter().position(|&weight| left.checked_sub(weight).map(|rest| left = rest).is_none())?;
            productions[index].1(self, argument)
        })
    }

    /// Runs `write` and then puts the scope back.
    fn nested<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let result = write(self);
        self.scope = outer;
        result
    }
}
