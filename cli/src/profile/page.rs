//! A profile as one web page, with no script and nothing to fetch. All text from the program goes through [`escape`].

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use quadrille_hostrt::{LaunchStats, LineProfile, TimeUse};

use super::table::{NO_LINE, available, idle_time, summary, total};
use super::{Total, counted, identity};

/// Lines of source on either side of one that takes time.
const CONTEXT: u32 = 3;
/// Launches are joined until a bar of the timeline has this share of it.
const NARROWEST_BAR: f64 = 1.0 / 2000.0;

/// The lines of each file of each program.
type Sources<'a> = BTreeMap<(Option<u32>, &'a str), Vec<&'a str>>;

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// The golden angle keeps any number of hues apart.
fn hue(kernel: usize) -> usize {
    (210 + 137 * kernel) % 360
}

pub fn write(launches: &[LaunchStats], totals: &[Total]) -> Result<String, fmt::Error> {
    let files = launches.iter().flat_map(|stats| stats.sources.iter().map(move |file| (stats.program, file)));
    let sources: Sources =
        files.map(|(program, (name, text))| ((program, &name[..]), text.lines().collect())).collect();
    let seconds: f64 = totals.iter().map(|total| total.stats.seconds).sum();
    let mut page = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>Quadrille profile</title>\n<style>\n{}</style>\n<h1>Quadrille profile</h1>\n\
         <p>{:.3} ms of modelled GPU time in {}, end to end. The host's time is left out.</p>\n",
        include_str!("page.css"),
        1e3 * seconds,
        counted(totals.iter().map(|total| total.launches).sum()),
    );
    timeline(&mut page, launches, totals, seconds)?;
    for (index, Total { stats, launches }) in totals.iter().enumerate() {
        let (name, share) = (escape(&stats.kernel), 100.0 * stats.seconds / seconds);
        writeln!(page, "<h2 id=\"k{index}\"><i style=\"--hue:{}\"></i>{name}", hue(index))?;
        writeln!(page, "<small>{:.3} ms ({share:.1}%) in {}</small></h2>", 1e3 * stats.seconds, counted(*launches))?;
        writeln!(page, "<pre>{}</pre>", summary(stats))?;
        match stats.lines.is_empty() {
            true => writeln!(page, "<p>Set QUADRILLE_PROFILE=1 for the time of each line.</p>")?,
            false => listing(&mut page, stats, &sources)?,
        }
    }
    Ok(page + "</html>\n")
}

/// A row for each kernel.
fn timeline(page: &mut String, launches: &[LaunchStats], totals: &[Total], seconds: f64) -> fmt::Result {
    let rows = BTreeMap::from_iter(totals.iter().enumerate().map(|(row, total)| (identity(&total.stats), row)));
    // The start, end and launches of each bar.
    let (mut bars, mut now) = (vec![Vec::<(f64, f64, usize)>::new(); totals.len()], 0.0);
    for stats in launches {
        let Some(&row) = rows.get(&identity(stats)) else { continue };
        match bars[row].last_mut().filter(|(start, ..)| now - start < NARROWEST_BAR * seconds) {
            Some((_, end, count)) => (*end, *count) = (now + stats.seconds, *count + 1),
            None => bars[row].push((now, now + stats.seconds, 1)),
        }
        now += stats.seconds;
    }
    writeln!(page, "<div class=\"timeline\">")?;
    for (row, (total, bars)) in totals.iter().zip(bars).enumerate() {
        write!(page, "<a href=\"#k{row}\">{}</a><div style=\"--hue:{}\">", escape(&total.stats.kernel), hue(row))?;
        for (start, end, count) in bars {
            let (left, width) = (100.0 * start / seconds, 100.0 * (end - start) / seconds);
            let title = format!("{:.3} ms: {} from {:.3} ms", 1e3 * (end - start), counted(count), 1e3 * start);
            write!(page, "<i style=\"left:{left:.3}%;width:{width:.3}%\" title=\"{title}\"></i>")?;
        }
        writeln!(page, "</div>")?;
    }
    writeln!(page, "</div>")
}

/// The source, darker where more time goes.
fn listing(page: &mut String, stats: &LaunchStats, sources: &Sources) -> fmt::Result {
    let most = stats.lines.iter().map(total).fold(1.0, f64::max);
    let cell = |slots: f64| match 100.0 * slots / available(stats) {
        percent @ 0.05.. => format!("<td>{percent:.1}"),
        _ => "<td>".into(),
    };
    let row = |page: &mut String, slots: f64, line: Option<&LineProfile>, number: &str, text: &str| {
        let uses = line.map_or_else(Default::default, |line| line.slots).map(|slots| cell(slots as f64)).concat();
        let heat = line.map_or(0.0, |_| slots / most);
        writeln!(page, "<tr style=\"--heat:{heat:.2}\">{}{uses}<td>{number}<td>{}", cell(slots), escape(text))
    };
    let headings = TimeUse::ALL.map(|used_for| format!("<th>{}", used_for.name())).concat();
    writeln!(page, "<table>\n<tr><th>% time{headings}<th>line<th>")?;
    let mut files = BTreeMap::<&str, BTreeMap<u32, &LineProfile>>::new();
    for line in stats.lines.iter().filter(|line| line.line > 0) {
        files.entry(&line.file).or_default().insert(line.line, line);
    }
    for (file, lines) in files {
        let texts = sources.get(&(stats.program, file)).map_or(&[][..], |texts| texts);
        let near = lines.keys().flat_map(|line| line.saturating_sub(CONTEXT).max(1)..=line.saturating_add(CONTEXT));
        let shown = BTreeSet::from_iter(near.filter(|&it| it as usize <= texts.len() || lines.contains_key(&it)));
        row(page, 0.0, None, "", &format!("{file}:"))?;
        for &number in &shown {
            if shown.first() != Some(&number) && !shown.contains(&(number - 1)) {
                row(page, 0.0, None, "⋮", "")?;
            }
            let line = lines.get(&number).copied();
            let text = texts.get(number as usize - 1).copied().or(line.map(|line| &line.text[..]));
            row(page, line.map_or(0.0, total), line, &number.to_string(), text.unwrap_or_default())?;
        }
    }
    for line in stats.lines.iter().filter(|line| line.line == 0) {
        row(page, total(line), Some(line), "", NO_LINE)?;
    }
    idle_time(stats).iter().try_for_each(|(slots, cause)| row(page, *slots, None, "", cause))?;
    writeln!(page, "</table>")
}
