//! Merges the open shards into one stream: file order, interleaving, and what each fault means.

use std::sync::Arc;

use super::cursor::{Content, Cursor, Piece};
use crate::error::Damage;
use crate::frame::Position;
use crate::framer::Found;
use crate::read::options::ReadOptions;
use crate::read::order::Feed;
use crate::read::shard::context::Context;
use crate::read::shard::lane::Lane;

pub(crate) struct Sequencer {
    context: Arc<Context>,
    starts: Arc<[Position]>,
    options: ReadOptions,
    /// Runs ahead of the caller's cursor, by the pieces that are not yet delivered.
    cursor: Cursor,
    /// The shards in the cursor's slots, and a few more that are read ahead, by shard number.
    lanes: Vec<Lane>,
    lookahead: usize,
}

impl Sequencer {
    pub(crate) fn new(
        context: Arc<Context>,
        starts: Arc<[Position]>,
        cursor: Cursor,
        options: &ReadOptions,
        lookahead: usize,
    ) -> Self {
        let mut lanes: Vec<_> =
            cursor.slots.iter().map(|(shard, start)| Lane::new(&context, *shard, *start)).collect();
        lanes.sort_unstable_by_key(|lane| lane.unit);
        let mut sequencer = Self { context, starts, options: options.clone(), cursor, lanes, lookahead };
        sequencer.open_ahead();
        sequencer
    }

    fn judge(&self, lane: usize, mut damage: Damage, resume: Option<Position>) -> Content {
        let lane = &self.lanes[lane];
        damage.error = damage.error.ending_file().in_file(&self.context.shards[lane.unit].name);
        let skips = self.options.skips(&damage, self.cursor.errors);
        if !skips || resume.is_none() {
            // The rest of the shard is lost.
            let rest = lane.size.zip(damage.error.offset()).map(|(size, offset)| size.saturating_sub(offset));
            damage.length = rest.or(damage.length.filter(|_| resume.is_none()));
        }
        if skips { Content::Skipped(Some(damage), resume) } else { Content::Failed(damage) }
    }

    fn open_ahead(&mut self) {
        let next_file = self.cursor.next_file;
        // The lanes cover the slots and the files right after them, but for a slot just refilled.
        let first = next_file + self.lanes.len() - self.cursor.slots.len();
        for shard in first..self.starts.len().min(next_file + self.lookahead) {
            self.lanes.push(Lane::new(&self.context, shard, self.starts[shard]));
        }
    }
}

impl Feed for Sequencer {
    fn next(&mut self, most: usize) -> Option<Piece> {
        let Cursor { slots, turn, .. } = &self.cursor;
        let visits = if self.options.ordered { slots.len().min(1) } else { slots.len() };
        let (slot, index) = (*turn..slots.len()).chain(0..*turn).take(visits).find_map(|slot| {
            let index = self.lane_index(slots[slot].0)?;
            self.lanes[index].has_ready().then_some((slot, index))
        })?;
        let most = if self.options.ordered && slots.len() > 1 { 1 } else { most };
        let content = match self.lanes[index].take(most)? {
            Found::Records(run) => Content::Records(run),
            Found::Fault(damage, resume) => self.judge(index, damage, resume),
            Found::End => Content::End,
        };
        let piece = Piece { slot, shard: self.lanes[index].unit, content };
        self.cursor.advance(&piece, &self.starts);
        if !matches!(piece.content, Content::Records(_) | Content::Skipped(_, Some(_))) {
            let codec = self.lanes.remove(index).codec;
            self.context.notes().codecs.extend(codec.map(|codec| (piece.shard, codec)));
            self.open_ahead();
        }
        Some(piece)
    }

    fn is_finished(&self) -> bool {
        self.cursor.slots.is_empty()
    }

    fn lanes(&self) -> &[Lane] {
        &self.lanes
    }

    fn lanes_mut(&mut self) -> &mut [Lane] {
        &mut self.lanes
    }

    fn active(&self) -> usize {
        self.cursor.slots.len()
    }

    fn awaited(&self) -> Option<&Lane> {
        Some(&self.lanes[self.lane_index(self.cursor.slots.get(self.cursor.turn)?.0)?])
    }
}
