//! The driver's own QPU code.

use std::time::Duration;

use quadrille_qpu_asm::READ_AHEAD_INSTRUCTIONS;
use quadrille_qpu_asm::setup::VpmAccess;

pub const NO_OP: u64 = 0x1000_09e7_009e_7000;
const END: &str = "thrend; nop; nop";
const DELAY: &str = "nop; nop; nop";

/// Assembles instructions that have `;` between them.
pub fn assemble(text: &str) -> Vec<u64> {
    quadrille_qpu_asm::assemble(&text.replace(';', "\n")).expect("the driver's code assembles")
}

/// Ends each program, and puts it on a cache line with `filler` after it. Returns the bytes, and where each starts.
pub fn link(programs: impl IntoIterator<Item = Vec<u64>>, filler: u64) -> (Vec<u8>, Vec<u32>) {
    let (mut words, mut starts, end) = (Vec::new(), Vec::new(), assemble(END));
    for program in programs {
        starts.push(size_of_val(&words[..]) as u32);
        words.extend(program.iter().chain(&end));
        words.resize((words.len() + READ_AHEAD_INSTRUCTIONS).next_multiple_of(READ_AHEAD_INSTRUCTIONS), filler);
    }
    (words.into_iter().flat_map(u64::to_le_bytes).collect(), starts)
}

/// How long the programs of a roll call keep their QPUs, at least.
pub const ROLL_CALL_TIME: Duration = Duration::from_millis(4);

/// The program for all QPUs but the last, and the one for the last, which only raises the interrupt.
///
/// If the last starts before any other can have ended, each of the twelve has a QPU, so none is left in earlier code.
/// They touch nothing that such code may be using, and no count of finished programs is trusted.
pub fn roll_call(clock_mhz: u32) -> [String; 2] {
    const CLOCKS_A_TURN: u128 = 5 * 4;
    let turns = ROLL_CALL_TIME.as_micros() * u128::from(clock_mhz) / CLOCKS_A_TURN;
    [format!("ldi r0, {turns}; top: sub.setf r0, r0, 1; brr.anynz -, r:top; {DELAY}"), "mov irq, 1".into()]
}

const SEMAPHORES: u32 = 16;
const SEMAPHORE_MAX: usize = 15;
/// The mutex, and then each semaphore.
pub const SWEEP_STEPS: u32 = 1 + SEMAPHORES;
/// How often the watcher sees the same step before it takes the sweeper to be stuck: 0.1 ms, where a step takes 2 µs.
const PATIENCE: u32 = 384;
/// Enough for every semaphore to be at its highest.
pub const SWEEP_LIMIT: Duration = Duration::from_millis(50);

/// Two programs that leave the mutex free and every semaphore at 0, whatever another program has left.
///
/// Neither can be read. The sweeper takes the mutex, and raises each semaphore fifteen times, which stalls unless it
/// was 0. It shows its step in the VPM, counted from its uniform, and where it is stuck the watcher releases the mutex
/// or lowers the semaphore. It then lowers the semaphore fifteen times itself, so it ends only if that leaves 0.
pub fn sweep() -> [String; 2] {
    let row = VpmAccess::rows(0, 1);
    let read = format!("ldi vr_setup, {:#x}; {DELAY}", row.read_word());
    let show = format!("ldi vw_setup, {:#x}; mov vpm, r0; add r0, r0, 1; {read}; mov -, vpm", row.write_word());
    let semaphores = (0..SEMAPHORES).map(|number| {
        let [raise, lower] = ["srel", "sacq"].map(|change| format!("{change} -, {number}; ").repeat(SEMAPHORE_MAX));
        format!("{show}; {raise}{lower}")
    });
    let semaphores: String = semaphores.collect();
    let sweeper =
        format!("mov r0, unif; {show}; mov -, mutex; mov mutex, 0; {semaphores}{show}; sacq -, 0; mov irq, 1");

    // Each remedy has eight instructions.
    let remedies = ["mov mutex, 0".into()].into_iter().chain((0..SEMAPHORES).map(|number| format!("sacq -, {number}")));
    let remedies: String = remedies.map(|remedy| format!("{remedy}; brr -, r:again; {DELAY}; {DELAY}; ")).collect();
    let watcher = format!(
        "brr ra1, r:again; mov rb1, unif; ldi r3, {SWEEP_STEPS}; mov r0, r3; {remedies}\
         again: mov r2, r0; ldi r1, {PATIENCE};\
         look: {read}; sub r0, vpm, rb1;\
         sub.setf -, r0, r3; brr.allz -, r:done; {DELAY};\
         sub.setf -, r0, r2; brr.anynz -, r:again; {DELAY};\
         sub.setf r1, r1, 1; brr.anynz -, r:look; {DELAY};\
         sub.setf -, r0, r3; brr.anycc -, r:again; {DELAY};\
         shl r1, r0, 6; add ra0, r1, ra1; nop; bra -, ra0; {DELAY};\
         done: srel -, 0"
    );
    [sweeper, watcher]
}
