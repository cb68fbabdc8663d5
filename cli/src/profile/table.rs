//! A profile as text.

use quadrille_hostrt::{LaunchStats, LineProfile, TimeUse};

/// Lines with less than this share of the time are added up in one row.
const SMALLEST_SHARE: f64 = 0.005;
pub const NO_LINE: &str = "(starting, stepping and ending)";

pub fn summary(stats: &LaunchStats) -> String {
    let LaunchStats { slots, instructions, spills, lanes, batches, code_words, dram_slots, .. } = stats;
    let issue_slots = instructions.div_ceil(stats.qpus.max(1).into());
    let floor = issue_slots.max(*dram_slots);
    format!(
        "code:  {code_words} instructions, {spills} spills, {batches} x {lanes} work-items a QPU\n\
         floor: {floor} slots ({:.0}%): {issue_slots} to issue {instructions} instructions, \
         {dram_slots} to read {} and write {} bytes of DRAM\n",
        100.0 * floor as f64 / *slots as f64,
        stats.dram_read_bytes,
        stats.dram_written_bytes,
    )
}

pub fn report(stats: &LaunchStats) -> String {
    let lines = if stats.lines.is_empty() { String::new() } else { format!("\n{}", table(stats)) };
    summary(stats) + &lines + rounding_advice(&stats.lines)
}

/// The time of all QPUs together.
pub fn available(stats: &LaunchStats) -> f64 {
    stats.slots as f64 * f64::from(stats.qpus)
}

pub fn total(line: &LineProfile) -> f64 {
    line.slots.iter().map(|&slots| slots as f64).sum()
}

/// The time in which QPUs ran nothing, by cause.
pub fn idle_time(stats: &LaunchStats) -> Vec<(f64, String)> {
    let (unused, qpus) = (stats.qpus.saturating_sub(stats.busy_qpus), stats.qpus);
    let idle = available(stats) - stats.lines.iter().map(total).sum::<f64>();
    let unstarted = (stats.slots as f64 * f64::from(unused)).min(idle);
    let restarting = f64::from(stats.pieces.saturating_sub(1)) * stats.launch_slots as f64 * f64::from(qpus - unused);
    let restarting = restarting.min(idle - unstarted);
    let causes = [
        (unstarted, format!("({unused} of {qpus} QPUs get no work: too few work-items, or no room for another group)")),
        (restarting, "(the host starts the next piece)".into()),
        (idle - unstarted - restarting, "(QPUs that have ended wait for the last)".into()),
    ];
    causes.into_iter().filter(|&(slots, _)| slots > 0.0).collect()
}

/// Without anything that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.trim().replace(char::is_control, " ")
}

fn rounding_advice(lines: &[LineProfile]) -> &'static str {
    if lines.iter().all(|line| line.slots[TimeUse::Rounding as usize] == 0) {
        return "";
    }
    "\nround: IEEE 754 rounding and special values. -cl-mad-enable removes it from multiply-add pairs, and \
     -cl-fast-relaxed-math from all\n"
}

fn table(stats: &LaunchStats) -> String {
    let percent = |slots: f64| format!("{:>8.1}", 100.0 * slots / available(stats));
    let row = |lines: &[&LineProfile], label: &str| {
        let uses =
            TimeUse::ALL.map(|used_for| lines.iter().map(|line| line.slots[used_for as usize] as f64).sum::<f64>());
        format!("{}{}  {label}\n", percent(uses.iter().sum()), uses.map(percent).concat())
    };
    let main_file =
        stats.lines.iter().max_by_key(|line| total(line) as u64 * u64::from(line.line > 0)).map(|it| &it.file);
    let label = |line: &LineProfile| match printable(&line.text) {
        _ if line.line == 0 => NO_LINE.into(),
        text if text.is_empty() => format!("{}:{}", printable(&line.file), line.line),
        text if Some(&line.file) == main_file => format!("{:>4}: {text:.60}", line.line),
        text => format!("{}:{}: {text:.60}", printable(&line.file), line.line),
    };
    let (large, small): (Vec<_>, Vec<_>) =
        stats.lines.iter().partition(|line| total(line) >= SMALLEST_SHARE * available(stats));

    let headings = TimeUse::ALL.map(|used_for| format!("{:>8}", used_for.name())).concat();
    let mut table = format!("  % time{headings}  line\n");
    table.extend(large.iter().map(|line| row(&[line], &label(line))));
    table.extend((!small.is_empty()).then(|| row(&small, "(other lines)")));
    table += &row(&[large, small].concat(), "(all lines)");
    let width = headings.len();
    table.extend(idle_time(stats).iter().map(|(slots, cause)| format!("{}{:width$}  {cause}\n", percent(*slots), "")));
    table
}
