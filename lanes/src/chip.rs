//! What a chip supplies.

use std::hash::Hash;

use quadrille_ir::{AtomicOp, BinaryOp, Value};
use quadrille_mir::{Alu, ChipOp, Condition, Op, Operand, Spread};

use crate::emit::Emitter;
use crate::fuel::{Cost, Tariff};
use crate::memory::Access;
use crate::{Lowerer, Tiling};

/// An instruction set.
pub trait Isa: Sized {
    type Op: ChipOp;

    /// Whether floats are compared, and NaN is kept, as IEEE 754 says. If not, arithmetic never gives a NaN, and
    /// comparisons are built from [`FlushedLess`](quadrille_mir::Relation::FlushedLess).
    const HAS_IEEE_FLOATS: bool;
    /// For estimates, while the size of the code is not known.
    const TARIFF: Tariff;

    /// Asked of `Mul`, `UMin` and `UMax`, for which there are other ways.
    fn has(alu: Alu) -> bool;
    /// Asked before tests are joined.
    fn can_test(condition: &Condition) -> bool;
    /// Loads a word a lane from memory that the launch never writes.
    fn load_constant(address: Operand) -> Self::Op;
    /// What an operation takes besides its word and the data that it moves. `is_locked` starts as false, and is the
    /// chip's to keep.
    fn cost(op: &Op<Self::Op>, results: usize, is_locked: &mut bool) -> Cost;
}

/// A chip, as one kernel is planned to use it. A *runner* is one stream of instructions: a QPU, or one of its threads.
pub trait Chip: Sized {
    type Isa: Isa;
    /// What it remembers while one function is lowered.
    type State: Default;
    /// Memory on the chip that stands for some addresses.
    type Window: Copy;
    type Routine: Routine<Self::Isa>;
    type Run: Run<Self>;

    fn tiling(&self) -> Tiling;
    /// Whether the runners of a team may disagree on when to yield, or on reaching a barrier, so that each checks.
    fn checks_barriers(&self) -> bool;
    fn max_team_size(&self) -> u32;
    /// How many teams of a size are sure to run at once, if the launch has work for them.
    fn max_teams(&self, team_size: u32) -> u32;

    /// The address of the runner's [`ContextWord`](crate::abi::ContextWord)s. The kernel starts with this.
    fn context(lowerer: &mut Lowerer<Self>) -> Operand;
    /// An arithmetic operation that the chip must build from others.
    fn binary(_: &mut Lowerer<Self>, _: BinaryOp, _: [Operand; 2]) -> Option<Operand> {
        None
    }

    /// The bytes that one batch loads, four to a word. Where all batches load the same, the first does so for all.
    fn load(
        lowerer: &mut Lowerer<Self>,
        load: Value,
        access: &Access<Self>,
        batch: usize,
        mask: Operand,
    ) -> Vec<Operand>;
    fn store(lowerer: &mut Lowerer<Self>, store: Value);
    /// Returns the old word in each batch.
    fn atomic(lowerer: &mut Lowerer<Self>, atomic: Value, op: AtomicOp) -> Vec<Operand>;
    fn fence(lowerer: &mut Lowerer<Self>);
    /// Emits the stores that it has held back. It comes before any branch, and any access that could see them.
    fn flush_stores(_: &mut Lowerer<Self>) {}
    /// A callee or another runner may now have written to memory.
    fn forget_memory(_: &mut Lowerer<Self>) {}

    /// Whether local memory is in a window.
    fn has_local_window(&self) -> bool {
        false
    }
    /// Whether an access to global memory goes to a window.
    fn is_resident(_: &Lowerer<Self>, _: Value) -> bool {
        false
    }
    fn window(_: &mut Lowerer<Self>, _: Value) -> Option<Self::Window> {
        None
    }

    /// Comes before each barrier.
    fn arrive(_: &mut Lowerer<Self>, _barrier: Value) {}
    /// Lets the team see this runner's stores after their next meeting.
    fn publish(_: &mut Lowerer<Self>) {}
    /// Waits for the team.
    fn meet(lowerer: &mut Lowerer<Self>);
    /// Writes one of the team's [`CONTROL_WORDS`](crate::abi::CONTROL_WORDS), to be read after the next meeting.
    fn write_control(lowerer: &mut Lowerer<Self>, index: u32, value: Operand);
    fn read_controls(lowerer: &mut Lowerer<Self>) -> Vec<Operand>;

    /// Stores a word at [`ContextWord::FaultAddress`](crate::abi::ContextWord::FaultAddress).
    fn record_fault(lowerer: &mut Lowerer<Self>, code: Operand);
    /// Ends this piece of the launch for the runner. The next piece goes on from here.
    fn suspend(lowerer: &mut Lowerer<Self>);
    /// Tells the host that the runner is done.
    fn finish(lowerer: &mut Lowerer<Self>);
    /// The same from the middle of the kernel, which must then not go on.
    fn abandon(lowerer: &mut Lowerer<Self>);
}

/// A sequence that is too long to repeat. A program gets one copy of each that it calls.
pub trait Routine<I: Isa>: Copy + Eq + Hash {
    fn inputs(self) -> Vec<Spread>;
    fn emit(self, e: &mut Emitter<I>, inputs: &[Operand]) -> Vec<Operand>;
}

impl<I: Isa> Routine<I> for std::convert::Infallible {
    fn inputs(self) -> Vec<Spread> {
        match self {}
    }

    fn emit(self, _: &mut Emitter<I>, _: &[Operand]) -> Vec<Operand> {
        match self {}
    }
}

/// A run of straight-line code that the chip emits in its own way. `()` takes no instruction.
pub trait Run<C: Chip>: Sized {
    /// For one or more instructions, which are then offered in order.
    fn new(lowerer: &Lowerer<C>, values: &[Value]) -> Self;
    /// Whether an instruction joins the run. If it does not, it can then be emitted as usual. `more_follow` if a later
    /// one [is rounded](crate::is_rounded).
    fn admit(&mut self, _: &mut Lowerer<C>, _: Value, _more_follow: bool) -> bool {
        false
    }
    /// Adds one batch of an instruction that has been admitted.
    fn add(&mut self, _: &mut Lowerer<C>, _: Value, _batch: usize) {}
    /// Ends the run, after which its values are defined and right.
    fn end(self, _: &mut Lowerer<C>) {}
}

impl<C: Chip> Run<C> for () {
    fn new(_: &Lowerer<C>, _: &[Value]) {}
}
