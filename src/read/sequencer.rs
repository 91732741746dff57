//! Merges the open shards into one stream: file order, interleaving, and what each fault means.

use std::collections::VecDeque;
use std::sync::Arc;

use super::cursor::{Content, Cursor, Piece};
use super::lane::{Context, Lane};
use super::options::ReadOptions;
use crate::codec::Codec;
use crate::error::Damage;
use crate::frame::Position;
use crate::framer::Found;

pub(super) struct Sequencer {
    context: Arc<Context>,
    starts: Arc<[Position]>,
    options: ReadOptions,
    /// Runs ahead of the caller's cursor, by the pieces that are not yet delivered.
    cursor: Cursor,
    /// The shards in the cursor's slots, and a few more that are read ahead, by shard number.
    pub lanes: Vec<Lane>,
    lookahead: usize,
    /// Pieces that were taken and given back. They come first.
    returned: VecDeque<Piece>,
    /// The codec of each shard that has ended.
    pub codecs: Vec<Option<Codec>>,
}

impl Sequencer {
    pub(super) fn new(
        context: Arc<Context>,
        starts: Arc<[Position]>,
        cursor: Cursor,
        options: &ReadOptions,
        lookahead: usize,
    ) -> Self {
        let mut lanes: Vec<_> =
            cursor.slots.iter().map(|(shard, start)| Lane::new(&context, *shard, *start)).collect();
        lanes.sort_unstable_by_key(|lane| lane.shard);
        let mut sequencer = Self {
            codecs: vec![None; starts.len()],
            context,
            starts,
            options: options.clone(),
            cursor,
            lanes,
            lookahead,
            returned: VecDeque::new(),
        };
        sequencer.open_ahead();
        sequencer
    }

    pub(super) fn is_finished(&self) -> bool {
        self.cursor.slots.is_empty() && self.returned.is_empty()
    }

    /// How many of the first lanes are in the cursor's slots.
    pub(super) fn active(&self) -> usize {
        self.cursor.slots.len()
    }

    /// The lane whose turn it is.
    pub(super) fn awaited(&self) -> Option<&Lane> {
        Some(&self.lanes[self.lane_index(self.cursor.slots.get(self.cursor.turn)?.0)?])
    }

    pub(super) fn lane_mut(&mut self, shard: usize) -> Option<&mut Lane> {
        let index = self.lane_index(shard)?;
        Some(&mut self.lanes[index])
    }

    /// Puts pieces, in their order, back at the front.
    pub(super) fn give_back(&mut self, pieces: VecDeque<Piece>) {
        pieces.into_iter().rev().for_each(|piece| self.returned.push_front(piece));
    }

    /// The next piece, if it is ready, with no more than `most` records.
    pub(super) fn next(&mut self, most: usize) -> Option<Piece> {
        match self.returned.front_mut() {
            Some(Piece { slot, shard, content: Content::Records(run) }) if run.len() > most => {
                return Some(Piece {
                    slot: *slot,
                    shard: *shard,
                    content: Content::Records(run.split_to(most)),
                });
            }
            Some(_) => return self.returned.pop_front(),
            None => {}
        }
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
        let piece = Piece { slot, shard: self.lanes[index].shard, content };
        self.cursor.advance(&piece, &self.starts);
        if !matches!(piece.content, Content::Records(_) | Content::Skipped(_, Some(_))) {
            self.codecs[piece.shard] = self.lanes.remove(index).codec;
            self.open_ahead();
        }
        Some(piece)
    }

    fn judge(&self, lane: usize, mut damage: Damage, resume: Option<Position>) -> Content {
        let lane = &self.lanes[lane];
        damage.error = damage.error.in_file(&self.context.shards[lane.shard].name);
        let skips = self.options.skips(&damage, self.cursor.errors);
        if !skips || resume.is_none() {
            // The rest of the shard is lost.
            let rest = lane.size.zip(damage.error.offset()).map(|(size, offset)| size.saturating_sub(offset));
            damage.length = rest.or(damage.length.filter(|_| resume.is_none()));
        }
        if skips { Content::Skipped(Some(damage), resume) } else { Content::Failed(damage) }
    }

    fn lane_index(&self, shard: usize) -> Option<usize> {
        self.lanes.binary_search_by_key(&shard, |lane| lane.shard).ok()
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
