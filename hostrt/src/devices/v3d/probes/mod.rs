//! Programs that try what no published program proves about the chip.

mod arithmetic;
mod memory;
mod script;
mod threads;

use script::Script;

use crate::device::Mapped;
use crate::devices::qpu::{self, Gpu, Start, Trial};
use crate::{Error, Result};

pub struct Probe {
    name: &'static str,
    statement: &'static str,
    /// Whether generated code counts on it. Only the self-test runs the others.
    pub is_needed: bool,
    write: fn(&mut Script),
}

const fn needed(name: &'static str, write: fn(&mut Script), statement: &'static str) -> Probe {
    Probe { name, statement, is_needed: true, write }
}

const fn unused(name: &'static str, write: fn(&mut Script), statement: &'static str) -> Probe {
    Probe { name, statement, is_needed: false, write }
}

/// A wrong guess about the last ones could hang a job, and about the first only give wrong numbers.
pub static ALL: &[Probe] = &[
    needed(
        "launch",
        threads::launch,
        "Each work-item runs once with its own ids, and lanes beyond a group store nothing.",
    ),
    needed(
        "multiply",
        arithmetic::multiply,
        "`multop` and `umul24` give a whole product, and alone they take 24 bits.",
    ),
    needed(
        "carries",
        arithmetic::carries,
        "`add`, `sub` and `min` set and update the carry as comparisons do, on either ALU.",
    ),
    needed("rounding", arithmetic::rounding, "Float sums and products round to nearest even."),
    needed("denormals", arithmetic::denormals, "Float arithmetic takes and gives denormals."),
    needed("nans", arithmetic::nans, "Invalid operations give NaN, which compares as unordered."),
    needed("conversions", arithmetic::conversions, "Conversions between integers and floats round as IEEE 754 says."),
    needed(
        "special-functions",
        arithmetic::special_functions,
        "Reciprocal, root, exponential and logarithm are within 1e-4.",
    ),
    needed("halves", arithmetic::halves, "Packing to half rounds to nearest even and keeps the other half."),
    needed("half-pairs", arithmetic::half_pairs, "Unpacking halves and multiplying pairs follow IEEE 754."),
    needed("narrow-loads", memory::narrow_loads, "Bytes and halves are loaded with zeros or their sign above them."),
    needed(
        "narrow-stores",
        memory::narrow_stores,
        "Threads store bytes and halves into one word and keep the rest of it.",
    ),
    needed("masked-lookups", memory::masked_lookups, "A lane that is masked off neither stores nor updates."),
    needed("vector-lookups", memory::vectors, "Aligned vectors of two and four words are loaded and stored."),
    needed(
        "lookup-order",
        memory::order,
        "A thread's lookups take their configuration bytes, and reach memory, in order.",
    ),
    needed("one-address", memory::one_address, "Atomics from all lanes and threads on one word happen one at a time."),
    needed("switch-flags", threads::flags, "Flags survive a thread switch."),
    needed("switch-unifa", threads::second_stream, "The second uniform stream survives a thread switch."),
    unused("dead-lanes", threads::dead_lanes, "A branch can ignore the lanes beyond a group."),
    unused(
        "thread-index",
        threads::index,
        "`tidx` is below four times the QPUs, and no two running threads share one.",
    ),
    needed(
        "barrier-refresh",
        memory::barrier,
        "After a barrier a thread sees others' stores, even to lines that it has read.",
    ),
    needed("packed-groups", memory::packed_groups, "A barrier joins all sixteen groups of a supergroup."),
    needed(
        "partial-supergroup",
        memory::partial_supergroup,
        "A job's last supergroup may have fewer groups than the others.",
    ),
    needed(
        "atomic-reads",
        memory::atomic_reads,
        "With no barrier, an atomic sees the stores that others have waited for.",
    ),
    needed("two-ends", threads::two_ends, "A program may mark its last switch in more than one place."),
];

pub fn all() -> Vec<&'static dyn qpu::Probe> {
    ALL.iter().map(|probe| probe as _).collect()
}

impl qpu::Probe for Probe {
    fn name(&self) -> &'static str {
        self.name
    }

    fn statement(&self) -> &'static str {
        self.statement
    }

    fn fallback(&self) -> Option<&'static str> {
        (!self.is_needed).then_some("no generated code counts on it")
    }

    fn prepare(&self, gpu: Gpu, allocate: &dyn Fn(usize) -> Result<Mapped>) -> Result<Trial> {
        let Gpu::V3d(chip) = gpu else { return Err(Error::Device(Start::FOREIGN.into())) };
        let mut script = Script::new(chip);
        crate::with_default_floats(|| (self.write)(&mut script));
        script.finish(allocate)
    }
}

/// Bits that look random.
fn scrambled(number: usize) -> u32 {
    let product = (number as u32 + 1).wrapping_mul(0x9e37_79b9);
    (product ^ product >> 15).wrapping_mul(0x85eb_ca6b).rotate_left(number as u32)
}

fn random_pair(item: usize) -> [u32; 2] {
    [scrambled(2 * item), scrambled(2 * item + 1)]
}
