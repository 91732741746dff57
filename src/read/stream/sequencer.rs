//! Merges the open shards into one stream: file order, interleaving, and what each fault means.

use std::sync::Arc;

use super::cursor::Bookmark;
use crate::error::{Damage, Result};
use crate::framer::{Found, Origin};
use crate::memory::budget;
use crate::position::Position;
use crate::read::options::ReadOptions;
use crate::read::piece::{Next, Piece};
use crate::read::shard::{Access, Caller, Context, Lane, Lanes, Request, Shard, Source, Unit};

pub(crate) struct Sequencer {
    context: Arc<Context>,
    pub shards: Vec<Shard>,
    options: ReadOptions,
    /// It is ahead of the caller's bookmark by the pieces that are not yet delivered.
    bookmark: Bookmark,
    /// The shards in the cursor's slots, and a few more that are read ahead.
    pub lanes: Lanes,
}

/// A shard from some record to its end.
struct Rest(Access, Origin);

impl Unit for Rest {
    fn start(&self) -> Origin {
        self.1
    }

    fn access(&self) -> &Access {
        &self.0
    }

    fn open(&self, context: &Context) -> Result<Source> {
        Source::whole(&self.0, context.compression, self.1.position.offset, context.chunk_len)
    }
}

impl Sequencer {
    pub(crate) fn new(
        context: Arc<Context>,
        shards: Vec<Shard>,
        options: &ReadOptions,
        bookmark: Bookmark,
    ) -> Self {
        let mut slots = bookmark.cursor.slots.clone();
        slots.sort_unstable_by_key(|(shard, _)| *shard);
        let lanes = Lanes::new(Arc::clone(&context), slots.len());
        let mut sequencer = Self { context, shards, options: options.clone(), bookmark, lanes };
        slots.into_iter().for_each(|(shard, start)| sequencer.open(shard, start));
        sequencer.open_ahead();
        sequencer
    }

    /// The piece has no more than `most` records, if there is such a limit.
    pub(crate) fn next_piece(&mut self, most: Option<usize>) -> Next {
        let slots = &self.bookmark.cursor.slots;
        let visits = self.bookmark.visits().take(if self.options.ordered { 1 } else { slots.len() });
        let mut indexes = visits.filter_map(|slot| self.lanes.index_of(slots[slot].0));
        let Some(index) = indexes.find(|index| self.lanes.open[*index].has_ready()) else {
            return if slots.is_empty() { Next::Finished } else { Next::NotYet };
        };
        drop(indexes);
        let is_interleaved = self.options.ordered && slots.len() > 1;
        let found = self.lanes.open[index].take(if is_interleaved { Some(1) } else { most });
        let lane = &self.lanes.open[index];
        let piece = match found.expect("the lane is ready") {
            Found::Records(run) => Piece::Records(run),
            Found::Fault(damage, resume) => self.judge(lane, damage, resume),
            Found::End => Piece::ShardEnd(lane.number),
        };
        self.bookmark.advance(&piece);
        if !matches!(piece, Piece::Records(_) | Piece::Skipped(.., Some(_))) {
            let Lane { number, codec, .. } = self.lanes.open.remove(index);
            self.context.notes().codecs.extend(codec.map(|codec| (number, codec)));
            self.open_ahead();
        }
        Next::Piece(piece)
    }

    pub(crate) fn request(&self, caller: Caller) -> Option<Request> {
        let cursor = &self.bookmark.cursor;
        let (awaited, _) = cursor.slots.get(cursor.turn).filter(|_| caller != Caller::Busy)?;
        self.lanes.request(self.lanes.index_of(*awaited)?, caller)
    }

    fn judge(&self, lane: &Lane, mut damage: Damage, resume: Option<Position>) -> Piece {
        let shard = lane.number;
        damage.error = damage.error.ending_file().in_file(&self.shards[shard].name);
        let skips = self.options.skips(&damage, self.bookmark.cursor.errors);
        if !skips || resume.is_none() {
            // The rest of the shard is lost.
            let rest = lane.size.zip(damage.error.offset()).map(|(size, offset)| size.saturating_sub(offset));
            damage.length = rest.or(damage.length.filter(|_| resume.is_none()));
        }
        if skips { Piece::Skipped(shard, Some(damage), resume) } else { Piece::Failed(shard, damage) }
    }

    fn open_ahead(&mut self) {
        let cursor = &self.bookmark.cursor;
        let ahead =
            if self.options.ordered { (self.context.threads - 1).min(budget::MOST_FILES_AHEAD) } else { 0 };
        // The lanes cover the slots and the files right after them, except for a slot just refilled.
        let first = cursor.next_file + self.lanes.open.len() - cursor.slots.len();
        for shard in first..self.shards.len().min(cursor.next_file + ahead) {
            self.open(shard, self.bookmark.starts[shard]);
        }
    }

    fn open(&mut self, shard: usize, position: Position) {
        self.lanes.add(shard, Arc::new(Rest(self.shards[shard].access.clone(), Origin { shard, position })));
    }
}
