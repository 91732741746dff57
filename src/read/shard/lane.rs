//! One shard, or a part of one, on its way from bytes to verified records.
//!
//! Chunks are fetched, in parallel where the source allows it. They are framed in turn, and then checked
//! in parallel.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::context::Context;
use super::queues::{Fetch, Standing};
use super::segments::Segmented;
use super::source::{Access, Chunk, Sequential, Source};
use super::stage::{Booking, FileRead, Framed, Stage, Staged, Unit};
use super::supply::Supply;
use super::throttle::{Pace, Throttle};
use crate::codec::{Codec, Flow};
use crate::file::LocalFile;
use crate::framer::{Found, Framer};
use crate::memory::budget;
use crate::pool::InOrder;

enum Fetching {
    Unopened,
    Plain(Unread),
    Segments,
    Sequential(Box<Sequential>),
    /// Waits for stored bytes, from the caller or from the lane's own reads.
    Starved(Box<Sequential>),
    /// A task has the source.
    Away,
    Over,
}

/// The part of a file that no task has been given.
struct Unread(Arc<LocalFile>, Range<u64>);

impl Unread {
    fn next_read(&mut self, most: usize) -> FileRead {
        let (offset, left) = (self.1.start, self.1.end.saturating_sub(self.1.start));
        let whole = usize::try_from(left).ok().filter(|left| *left <= most);
        let len = whole.unwrap_or_else(|| to_mid_page(offset, most));
        self.1.start += len as u64;
        FileRead { file: Arc::clone(&self.0), offset, len, left }
    }
}

pub(crate) struct Lane {
    unit: Arc<dyn Unit>,
    pub codec: Option<Codec>,
    /// The uncompressed size, where it is known in advance.
    pub size: Option<u64>,
    /// How far into the stored bytes fetching has got.
    pub(super) stored_offset: u64,
    /// The mean framed size of the latest records. It is zero before the first chunk is framed.
    record_len: usize,
    fetching: Fetching,
    throttle: Throttle,
    segmented: Option<Segmented>,
    /// A compressed file's bytes, which other threads read ahead of its decompressor.
    stored: Option<(Unread, InOrder<Chunk>)>,
    /// Each with the memory that is counted for it.
    fetched: InOrder<(Chunk, usize)>,
    /// `None` before the shard is open, while a task has it, and after the end.
    framer: Option<Box<Framer>>,
    /// The memory taken by a record that is not yet whole.
    partial: usize,
    /// The memory counted for chunks from the start of their fetch to the end of their check.
    under_way: usize,
    unchecked: Vec<Stage>,
    checked: InOrder<(Vec<Found>, usize)>,
    ready: VecDeque<Found>,
    ready_weight: usize,
}

impl Lane {
    pub(super) fn new(unit: Arc<dyn Unit>) -> Self {
        Self {
            unit,
            codec: None,
            size: None,
            stored_offset: 0,
            record_len: 0,
            fetching: Fetching::Unopened,
            throttle: Throttle::default(),
            segmented: None,
            stored: None,
            fetched: InOrder::default(),
            framer: None,
            partial: 0,
            under_way: 0,
            unchecked: Vec::new(),
            checked: InOrder::default(),
            ready: VecDeque::new(),
            ready_weight: 0,
        }
    }

    pub(super) fn access(&self) -> &Access {
        self.unit.access()
    }

    pub(super) fn standing(&self) -> Standing {
        let stored = self.stored.as_ref();
        let has_input = stored.is_some_and(|(_, chunks)| chunks.front().is_some());
        let is_inflating =
            matches!(self.fetching, Fetching::Sequential(_) | Fetching::Starved(_) | Fetching::Away);
        Standing {
            fetch: match self.fetching {
                Fetching::Unopened | Fetching::Segments => Some(Fetch::Parallel),
                Fetching::Plain(_) => self.throttle.admits().then_some(Fetch::Parallel),
                Fetching::Sequential(_) => Some(Fetch::Sequential),
                Fetching::Starved(_) => has_input.then_some(Fetch::Sequential),
                Fetching::Away | Fetching::Over => None,
            },
            can_read_stored: stored.is_some_and(|(unread, _)| !unread.1.is_empty()),
            can_refine: !self.unchecked.is_empty()
                || (self.framer.is_some() && self.fetched.front().is_some()),
            is_hungry: matches!(self.fetching, Fetching::Starved(_)) && stored.is_none(),
            has_ready: !self.ready.is_empty(),
            backlog: self.under_way + self.ready_weight,
            stored: stored.map_or(0, |(unread, _)| {
                usize::try_from(unread.1.start.saturating_sub(self.stored_offset)).expect("it is in memory")
            }),
            overhead: self.partial + self.codec.filter(|_| is_inflating).map_or(0, Codec::decoder_weight),
        }
    }

    /// The length of the next chunk.
    ///
    /// A record that straddles two chunks is copied. Longer chunks halve that, which gains a tenth on
    /// batches of images. Short records lose more than that by falling out of the cache.
    pub(super) fn chunk_len(&self, context: &Context) -> usize {
        match (&self.fetching, &self.segmented) {
            (Fetching::Segments, Some(Segmented { segments, started, .. })) => segments.weight(*started),
            (Fetching::Plain(_), _) if context.may_double() && self.record_len >= budget::CHUNK / 16 => {
                2 * budget::CHUNK
            }
            _ => context.chunk_len,
        }
    }

    pub(super) fn supply(&mut self, bytes: std::io::Result<Supply>) {
        self.fetching = match std::mem::replace(&mut self.fetching, Fetching::Away) {
            Fetching::Starved(mut source) => {
                source.supply(bytes);
                Fetching::Sequential(source)
            }
            other => other,
        };
    }

    /// A task that brings in more uncompressed bytes. The lane must be able to fetch.
    pub(super) fn fetch_task(&mut self, context: &Context) -> Stage {
        let len = self.chunk_len(context);
        // The search for a header would be in vain in most chunks of a very long record.
        let guesses = context.threads > 1 && self.record_len < len / 2;
        let is_next = self.fetched.len() == 0;
        let (fetched, under_way) = (&mut self.fetched, &mut self.under_way);
        let mut book = |weight| {
            *under_way += weight;
            Booking { ticket: fetched.ticket(), weight, guesses }
        };
        match std::mem::replace(&mut self.fetching, Fetching::Away) {
            Fetching::Unopened => Stage::Open(Arc::clone(&self.unit)),
            Fetching::Plain(mut unread) => {
                let read = unread.next_read(len);
                let booking = book(read.len.max(1));
                let stage = match self.framer.take_if(|_| is_next) {
                    Some(framer) => {
                        self.fetched.clear();
                        let more =
                            std::iter::from_fn(|| (!unread.1.is_empty()).then(|| unread.next_read(len)));
                        let reads = [read].into_iter().chain(more).take(context.chunks_a_task).collect();
                        Stage::ReadAndFrame(reads, booking, framer, Arc::clone(&self.unit))
                    }
                    None => Stage::ReadPlain(read, booking),
                };
                self.throttle.start();
                self.stored_offset = unread.1.start.min(unread.1.end);
                self.fetching = if unread.1.is_empty() { Fetching::Over } else { Fetching::Plain(unread) };
                stage
            }
            Fetching::Segments => {
                let Segmented { segments, started, .. } = self.segmented.as_mut().expect("it has segments");
                *started += 1;
                self.stored_offset = segments.bound(*started).stored_offset;
                self.fetching = if *started == segments.len() { Fetching::Over } else { Fetching::Segments };
                Stage::InflateSegment(Arc::clone(segments), *started - 1, book(len))
            }
            Fetching::Sequential(mut source) | Fetching::Starved(mut source) => {
                while let Some(chunk) = self.stored.as_mut().and_then(|(_, chunks)| chunks.pop()) {
                    source.take_stored(chunk);
                }
                Stage::ReadSequential(source, book(len))
            }
            Fetching::Away | Fetching::Over => unreachable!("the lane can fetch"),
        }
    }

    /// A task that reads ahead of the decompressor. The lane must be able to.
    pub(super) fn stored_task(&mut self, context: &Context) -> Stage {
        let (unread, chunks) = self.stored.as_mut().expect("the lane can read stored bytes");
        Stage::ReadStored(unread.next_read(context.chunk_len), chunks.ticket())
    }

    /// A task that moves fetched bytes along. There may be none after all, if a segment proves doubtful.
    pub(super) fn refine_task(&mut self, context: &Context) -> Option<Stage> {
        // A chunk that has been walked is framed in no time, and all later ones wait for that.
        let has_guess = |lane: &Self| lane.fetched.front().is_some_and(|(chunk, _)| chunk.guess.is_some());
        if self.framer.is_none() || !(self.unchecked.is_empty() || has_guess(self)) {
            return self.unchecked.pop();
        }
        let mut chunks = vec![self.next_chunk(context)?];
        while has_guess(self)
            && let Some(chunk) = self.next_chunk(context)
        {
            chunks.push(chunk);
        }
        Some(Stage::Frame(self.framer.take()?, chunks, Arc::clone(&self.unit)))
    }

    /// The next chunk to frame. At a segment that cannot be proved, the lane turns to a plain decompressor.
    fn next_chunk(&mut self, context: &Context) -> Option<(Chunk, usize)> {
        let (mut chunk, weight) = self.fetched.pop()?;
        let Some(doubted) = self.segmented.take_if(|segmented| !segmented.join(chunk.seam.take())) else {
            return Some((chunk, weight));
        };
        self.fetched.clear();
        let (segments, unproved) = (&doubted.segments, doubted.joined..doubted.started);
        self.under_way -= unproved.map(|segment| segments.weight(segment)).sum::<usize>();
        let file = Arc::clone(&segments.file);
        self.fetching = Fetching::Sequential(Sequential::of_file(file, doubted.unproved(), context));
        None
    }

    pub(super) fn finish(&mut self, context: &Context, pace: &mut Pace, done: Staged) {
        if let Staged::Fetched(.., Some(timing)) | Staged::Framed(.., Some(timing)) = done {
            self.throttle.finish(timing, pace);
        }
        match done {
            Staged::Opened(Ok(source)) => self.opened(context, source),
            Staged::Opened(Err(error)) => self.make_ready(vec![Found::fatal(error, None)]),
            Staged::Fetched(chunk, booking, _) => self.fetched.put(booking.ticket, (chunk, booking.weight)),
            Staged::ReadStored(chunk, ticket) => {
                if let Some((_, chunks)) = &mut self.stored {
                    chunks.put(ticket, chunk);
                }
            }
            Staged::ReadSequential(source, chunk, booking) => {
                (self.codec, self.stored_offset) = (source.codec(), source.stored_offset());
                match (&chunk.flow, &self.fetching) {
                    (Flow::End | Flow::Failed(_), _) | (_, Fetching::Over) => self.stop_fetching(),
                    (Flow::More, _) => self.go_on_with(context, source),
                    (Flow::Starved, _) => self.fetching = Fetching::Starved(source),
                }
                self.fetched.put(booking.ticket, (chunk, booking.weight));
            }
            Staged::Framed(framer, framed, _) => {
                self.partial = framer.held();
                if framer.is_done() {
                    self.stop_fetching();
                } else {
                    self.framer = Some(framer);
                }
                for Framed { found, weight, record_len, is_checked } in framed {
                    self.record_len = record_len.unwrap_or(self.record_len.max(self.partial));
                    let booking = Booking { ticket: self.checked.ticket(), weight, guesses: false };
                    if is_checked {
                        self.take_checked(found, booking);
                    } else {
                        self.unchecked.push(Stage::Check(found, Arc::clone(&self.unit), booking));
                    }
                }
            }
            Staged::Checked(found, booking) => self.take_checked(found, booking),
        }
    }

    fn take_checked(&mut self, found: Vec<Found>, booking: Booking) {
        self.checked.put(booking.ticket, (found, booking.weight));
        while let Some((found, weight)) = self.checked.pop() {
            self.under_way -= weight;
            self.make_ready(found);
        }
    }

    /// What comes next in the file, if that is known yet.
    pub(crate) fn peek(&self) -> Option<&Found> {
        self.ready.front()
    }

    /// Takes that, but no more than `most` records if there is such a limit.
    pub(super) fn take(&mut self, most: Option<usize>) -> Option<Found> {
        let found = match (self.ready.front_mut()?, most) {
            (Found::Records(run), Some(most)) if run.len() > most => Found::Records(run.split_to(most)),
            _ => self.ready.pop_front()?,
        };
        self.ready_weight -= found.weight();
        Some(found)
    }

    fn make_ready(&mut self, found: Vec<Found>) {
        self.ready_weight += found.iter().map(Found::weight).sum::<usize>();
        self.ready.extend(found);
    }

    fn opened(&mut self, context: &Context, source: Source) {
        match source {
            Source::Plain { file, unread } => {
                (self.codec, self.size) = (Some(Codec::None), Some(file.size()));
                self.fetching = Fetching::Plain(Unread(file, unread));
            }
            Source::Segments(segments) => {
                (self.codec, self.fetching) = (Some(segments.codec), Fetching::Segments);
                self.segmented = Some(Segmented::new(*segments));
            }
            Source::Sequential(mut source) => {
                if context.keep.is_for_index() {
                    source.note_seek_points();
                }
                self.stored_offset = source.stored_offset();
                self.go_on_with(context, source);
            }
        }
        self.framer =
            Some(Box::new(Framer::new(context.rules, self.unit.start(), self.size, context.carries.clone())));
    }

    fn go_on_with(&mut self, context: &Context, mut source: Box<Sequential>) {
        if context.threads > 1 && self.stored.is_none() {
            let unread = source.leave_reading_to_others();
            self.stored = unread.map(|(file, range)| (Unread(file, range), InOrder::default()));
        }
        self.fetching = Fetching::Sequential(source);
    }

    fn stop_fetching(&mut self) {
        (self.fetching, self.stored) = (Fetching::Over, None);
    }
}

/// Shortens a long chunk so that the next starts in the middle of a page.
///
/// A large allocation starts 16 bytes into one, and on AMD's Zen 3 the kernel copies to there from
/// the start of a page at a third of its speed.
fn to_mid_page(offset: u64, len: usize) -> usize {
    const PAGE: u64 = 4096;
    let excess = offset.wrapping_add(len as u64 + PAGE / 2) % PAGE;
    if len as u64 >= 16 * PAGE { len - usize::try_from(excess).expect("less than a page") } else { len }
}
