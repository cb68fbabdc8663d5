//! The report of `--profile`.

use quadrille_hostrt::{DeviceInfo, Event, LaunchStats, LineProfile, TimeUse};

/// Lines with less than this share of the time are added up in one row.
const SMALLEST_SHARE: f64 = 0.005;

/// `source` is the name and text of the main file, if it is OpenCL C.
pub fn report(event: &Event, device: &DeviceInfo, source: (&str, &str)) -> String {
    let milliseconds = event.timestamps().map_or(0.0, |times| (times.ended - times.started) as f64 / 1e6);
    let Some(stats) = event.stats().filter(|stats| stats.slots > 0) else {
        return format!("{milliseconds:.3} ms, measured on {}\n", device.name);
    };
    let LaunchStats { kernel, slots, instructions, spills, lanes, batches, code_words, dram_slots, .. } = &stats;
    let issue_slots = instructions.div_ceil(device.compute_units.into());
    let floor = issue_slots.max(*dram_slots);
    format!(
        "{kernel}: {slots} slots, {milliseconds:.3} ms, modelled on {}\n\
         code:  {code_words} instructions, {spills} spills, {batches} x {lanes} work-items a QPU\n\
         floor: {floor} slots ({:.0}%): {issue_slots} to issue {instructions} instructions, \
         {dram_slots} to read {} and write {} bytes of DRAM\n\n{}{}",
        device.name,
        100.0 * floor as f64 / *slots as f64,
        stats.dram_read_bytes,
        stats.dram_written_bytes,
        table(&stats.lines, slots * u64::from(device.compute_units), source),
        rounding_advice(&stats.lines),
    )
}

fn rounding_advice(lines: &[LineProfile]) -> &'static str {
    if lines.iter().all(|line| line.slots[TimeUse::Rounding as usize] == 0) {
        return "";
    }
    "\nround: IEEE 754 rounding and special values. -cl-mad-enable removes it from multiply-add pairs, and \
     -cl-fast-relaxed-math from all\n"
}

/// `available` is the time of all QPUs together.
fn table(lines: &[LineProfile], available: u64, (name, text): (&str, &str)) -> String {
    let percent = |slots: u64| format!("{:>8.1}", 100.0 * slots as f64 / available as f64);
    let total = |line: &LineProfile| line.slots.iter().sum::<u64>();
    let row = |lines: &[&LineProfile], label: &str| {
        let uses = TimeUse::ALL.map(|used_for| lines.iter().map(|line| line.slots[used_for as usize]).sum::<u64>());
        format!("{}{}  {label}\n", percent(uses.iter().sum()), uses.map(percent).concat())
    };
    let texts: Vec<_> = text.lines().collect();
    let label = |line: &LineProfile| match texts.get((line.line as usize).wrapping_sub(1)).filter(|_| line.file == name)
    {
        _ if line.line == 0 => "(starting, stepping and ending)".into(),
        Some(text) => format!("{:>4}: {:.60}", line.line, text.trim()),
        None => format!("{}:{}", line.file, line.line),
    };
    let (large, small): (Vec<_>, Vec<_>) =
        lines.iter().partition(|line| total(line) as f64 >= SMALLEST_SHARE * available as f64);

    let headings = TimeUse::ALL.map(|used_for| format!("{:>8}", used_for.name())).concat();
    let mut table = format!("  % time{headings}  line\n");
    table.extend(large.iter().map(|line| row(&[line], &label(line))));
    table.extend((!small.is_empty()).then(|| row(&small, "(other lines)")));
    table += &row(&[large, small].concat(), "(all lines)");
    let idle = percent(available.saturating_sub(lines.iter().map(total).sum()));
    table + &format!("{idle}{:width$}  (QPUs with nothing to run)\n", "", width = headings.len())
}
