//! Merges the open shards into one stream: file order, interleaving, and what each fault means.

use std::sync::Arc;

use super::cursor::Bookmark;
use crate::error::{Damage, Result};
use crate::framer::{Found, Origin};
use crate::position::Position;
use crate::read::options::ReadOptions;
use crate::read::piece::{Next, Piece};
use crate::read::records::Records;
use crate::read::shard::{Access, Caller, Context, Keep, Lanes, Request, Shard, Source, Unit};

/// A small file is all read at once, so it takes this many to keep a thread busy on slow storage.
const FILES_AHEAD_A_WORKER: usize = 2;

pub(crate) struct Sequencer {
    context: Arc<Context>,
    pub shards: Vec<Shard>,
    options: ReadOptions,
    /// It is ahead of the caller's bookmark by the pieces that are not yet delivered.
    bookmark: Bookmark,
    /// The shards in the cursor's slots, and some more that are read ahead.
    pub lanes: Lanes,
    /// Without an order, the ready lanes take turns from this one on.
    next_unordered: usize,
}

/// A shard from some record to its end.
struct Rest(Shard, Origin);

impl Unit for Rest {
    fn start(&self) -> Origin {
        self.1
    }

    fn access(&self) -> &Access {
        &self.0.access
    }

    fn open(&self, context: &Context) -> Result<Source> {
        Source::whole(&self.0, self.1.position.offset, context)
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
        let mut sequencer =
            Self { context, shards, options: options.clone(), bookmark, lanes, next_unordered: 0 };
        slots.into_iter().for_each(|(shard, start)| sequencer.open(shard, start));
        sequencer.open_ahead();
        sequencer
    }

    /// Programs often check their files in a loop.
    pub(crate) fn is_scan_of_one_file(&self) -> bool {
        self.context.keep == Keep::Counts && self.shards.len() == 1
    }

    /// The piece has no more than `most` records, if there is such a limit.
    pub(crate) fn next_piece(&mut self, most: Option<usize>) -> Next {
        let cursor = &self.bookmark.cursor;
        let Some(&(due, _)) = cursor.slots.get(cursor.turn) else { return Next::Finished };
        let is_interleaved = self.options.ordered && cursor.slots.len() > 1;
        if is_interleaved && let Some(woven) = self.weave() {
            self.bookmark.advance(&woven);
            return Next::Piece(woven);
        }
        let any_ready = || self.lanes.ready_from(self.next_unordered).or_else(|| self.lanes.ready_from(0));
        let shard = if self.options.ordered { due } else { any_ready().unwrap_or(due) };
        let piece = match self.lanes.take(shard, if is_interleaved { Some(1) } else { most }) {
            Some(Found::Records(run)) => Piece::Records(Records::Run(run)),
            Some(Found::Fault(damage, resume)) => self.judge(shard, damage, resume),
            Some(Found::End) => Piece::ShardEnd(shard),
            None => return Next::NotYet,
        };
        self.next_unordered = shard + 1;
        self.bookmark.advance(&piece);
        if !matches!(piece, Piece::Records(_) | Piece::Skipped(.., Some(_))) {
            self.context.notes().codecs.extend(self.lanes.get(shard).codec.map(|codec| (shard, codec)));
            self.lanes.remove(shard);
            self.open_ahead();
        }
        Next::Piece(piece)
    }

    pub(crate) fn request(&self, caller: Caller) -> Option<Request> {
        let cursor = &self.bookmark.cursor;
        let (awaited, _) = cursor.slots.get(cursor.turn).filter(|_| caller != Caller::Busy)?;
        self.lanes.request(*awaited, caller)
    }

    /// As many whole rounds over the slots as their next runs allow, if a round begins here and that is several.
    fn weave(&mut self) -> Option<Piece> {
        let slots = Some(&self.bookmark.cursor.slots).filter(|_| self.bookmark.cursor.turn == 0)?;
        let rounds =
            slots.iter().try_fold(usize::MAX, |rounds, (shard, _)| match self.lanes.get(*shard).peek() {
                Some(Found::Records(run)) if run.len() > 1 => Some(rounds.min(run.len())),
                _ => None,
            })?;
        let strands = slots.iter().map(|(shard, _)| match self.lanes.take(*shard, Some(rounds)) {
            Some(Found::Records(run)) => run,
            _ => unreachable!("the lane has records"),
        });
        Some(Piece::Records(Records::woven(strands.collect())))
    }

    fn judge(&self, shard: usize, mut damage: Damage, resume: Option<Position>) -> Piece {
        damage.error = damage.error.ending_file().in_file(&self.shards[shard].name);
        let skips = self.options.skips(&damage, self.bookmark.cursor.errors);
        if !skips || resume.is_none() {
            // The rest of the shard is lost.
            let size = self.lanes.get(shard).size;
            let rest = size.zip(damage.error.offset()).map(|(size, offset)| size.saturating_sub(offset));
            damage.length = rest.or(damage.length.filter(|_| resume.is_none()));
        }
        if skips { Piece::Skipped(shard, Some(damage), resume) } else { Piece::Failed(shard, damage) }
    }

    fn open_ahead(&mut self) {
        let cursor = &self.bookmark.cursor;
        let ahead = if self.options.ordered { FILES_AHEAD_A_WORKER * (self.context.threads - 1) } else { 0 };
        // The lanes cover the slots and the files right after them, except for a slot just refilled.
        let first = cursor.next_file + self.lanes.len() - cursor.slots.len();
        for shard in first..self.shards.len().min(cursor.next_file + ahead) {
            self.open(shard, self.bookmark.starts[shard]);
        }
    }

    fn open(&mut self, shard: usize, position: Position) {
        self.lanes.add(shard, Arc::new(Rest(self.shards[shard].clone(), Origin { shard, position })));
    }
}
