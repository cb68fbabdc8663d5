//! Keeps the schedule within the registers.
//!
//! For each node it counts the values that would be live before it, if all that is not placed yet ran in source order.
//! No count starts above the limit, and a node runs early only if that leaves them so. So the first node that is not
//! placed can always go next, and nothing has to be spilled afterwards.

use std::ops::Range;

use super::graph::Graph;

#[derive(Default)]
pub struct Room {
    live: Vec<u8>,
    limit: u32,
    /// The first node that is not placed.
    pub frontier: usize,
}

impl Room {
    /// `live_out` counts all values that are live at the end, also those that only pass through.
    pub fn reset(&mut self, graph: &Graph, live_out: u32, limit: u32) {
        let passing = live_out.saturating_sub(graph.values.iter().filter(|value| value.is_live_out).count() as u32);
        self.live.clear();
        self.live.resize(graph.nodes.len() + 2, 0);
        for life in graph.values.iter().map(|value| graph.life(value)).filter(|life| !life.is_empty()) {
            self.live[life.start] = self.live[life.start].wrapping_add(1);
            self.live[life.end] = self.live[life.end].wrapping_sub(1);
        }
        let mut total = passing as u8;
        for live in &mut self.live {
            total = total.wrapping_add(*live);
            *live = total;
        }
        (self.limit, self.frontier) = (limit, 0);
    }

    /// How many registers the source's order leaves free throughout.
    pub fn spare(&self) -> u32 {
        self.limit.saturating_sub(self.live.iter().copied().max().unwrap_or(0).into())
    }

    pub fn give_up(&mut self, count: u32) {
        self.limit -= count;
    }

    /// Whether `count` more values can be live from now until `node`.
    pub fn has(&self, count: u32, node: u32) -> bool {
        let peak = self.live[self.frontier..=node as usize].iter().fold(0, |peak, &live| peak.max(live));
        u32::from(peak) + count <= self.limit
    }

    /// The result of `node` is live from now on.
    pub fn take(&mut self, node: u32) {
        self.live[self.frontier..=node as usize].iter_mut().for_each(|live| *live = live.wrapping_add(1));
    }

    /// A value is no longer live before these nodes.
    pub fn release(&mut self, nodes: Range<usize>) {
        self.live[nodes.start.max(self.frontier)..nodes.end].iter_mut().for_each(|live| *live = live.wrapping_sub(1));
    }
}
