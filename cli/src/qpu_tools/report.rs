//! What `quadrille emulate` prints about a run.

use quadrille_emulator::{Memory, Report, Sample, Stall, Stalls};
use serde_json::{Map, Value, json};

use super::board::{Board, InstructionSet};

fn instruction_at(board: Board, memory: &Memory, address: u32) -> String {
    let word = memory.bytes(address, 8).and_then(|bytes| bytes.try_into().ok()).map(u64::from_le_bytes);
    word.and_then(|word| board.instruction(word)).unwrap_or_default()
}

fn causes(stalls: &Stalls) -> String {
    let causes = Stall::ALL.into_iter().filter(|&cause| stalls.slots(cause) > 0);
    causes.map(|cause| format!("{} {}", cause.name(), stalls.slots(cause))).collect::<Vec<_>>().join(", ")
}

pub fn text(report: &Report, board: Board, memory: &Memory) -> String {
    let line = |sample: &Sample| {
        let instruction = instruction_at(board, memory, sample.address);
        let line =
            format!("{:08x} {:>10}  {instruction:56} {}", sample.address, sample.instructions, causes(&sample.stalls));
        format!("{}\n", line.trim_end())
    };
    let mut text: String = report.profile.iter().map(line).collect();
    let milliseconds = 1e3 * board.seconds(report.slots);
    text += &format!("instructions  {}\n", report.instructions);
    text += &format!("slots         {} ({milliseconds:.3} ms, modelled for {})\n", report.slots, board.name());
    text += &format!("stalls        {} ({})\n", report.stalls.total_slots(), causes(&report.stalls));
    text += &format!("DRAM bytes    {} read, {} written\n", report.dram_read_bytes, report.dram_written_bytes);
    text + &format!("interrupts    {}\n", report.interrupts)
}

pub fn json(report: &Report, board: Board, memory: &Memory) -> String {
    let stalls = |stalls: &Stalls| -> Map<String, Value> {
        Stall::ALL.into_iter().map(|cause| (cause.name().into(), stalls.slots(cause).into())).collect()
    };
    let sample = |sample: &Sample| {
        json!({
            "address": sample.address,
            "instruction": instruction_at(board, memory, sample.address),
            "runs": sample.instructions,
            "stalls": stalls(&sample.stalls),
        })
    };
    let mut object = json!({
        "instructions": report.instructions,
        "slots": report.slots,
        "board": board.name(),
        "modelled_seconds": board.seconds(report.slots),
        "stalls": stalls(&report.stalls),
        "dram_read_bytes": report.dram_read_bytes,
        "dram_written_bytes": report.dram_written_bytes,
        "interrupts": report.interrupts,
    });
    if !report.profile.is_empty() {
        object["profile"] = report.profile.iter().map(sample).collect();
    }
    format!("{object}\n")
}
