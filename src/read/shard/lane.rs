//! One shard, or a part of one, on its way from bytes to verified records.
//!
//! Chunks are fetched (in parallel, from a plain file), framed in turn, and checked in parallel.
//! Nothing is guessed about where a chunk's first record starts: a payload can hold valid frames.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::context::{Context, Keep};
use super::source::{self, Access, Chunk, Sequential, Source};
use super::throttle::Throttle;
use crate::codec::{Codec, Flow};
use crate::error::Result;
use crate::file::LocalFile;
use crate::framer::{Found, Framer, Origin};
use crate::index::PackedWindow;
use crate::memory::{TryVec, budget};
use crate::pool::{InOrder, Ticket};

/// The smallest fetch takes as long as reading this many bytes.
const LEAST_FETCH: u64 = 32 << 10;

/// What one lane reads from front to back: a shard from some record on, or a part of one.
pub(crate) trait Unit: Send + Sync {
    fn start(&self) -> Origin;
    fn access(&self) -> &Access;
    fn open(&self, context: &Context) -> Result<Source>;
    /// Leaves out of some verified records those that are not wanted.
    fn sift(&self, _found: &mut Vec<Found>) {}
}

/// Each is one stage of one chunk.
pub(super) enum Stage {
    Open(Arc<dyn Unit>),
    ReadPlain { file: Arc<LocalFile>, offset: u64, len: usize, left: u64, ticket: Ticket },
    ReadSequential(Box<Sequential>),
    Frame(Box<Framer>, Chunk),
    Check(Vec<Found>, Arc<dyn Unit>, Ticket),
}

pub(super) enum Staged {
    Opened(Result<Source>),
    ReadPlain(Chunk, Duration, Ticket),
    ReadSequential(Box<Sequential>, Chunk),
    Framed(Box<Framer>, Vec<Found>),
    Checked(Vec<Found>, Ticket),
}

impl Stage {
    /// Roughly the bytes that it shows there are to read.
    pub(super) fn effort(&self, context: &Context) -> u64 {
        let bytes = match self {
            Self::Frame(..) | Self::Check(..) => return 0,
            Self::Open(_) => 0,
            // All of a plain file can be read in parallel, so a large one starts the threads at once.
            Self::ReadPlain { left, .. } => *left,
            Self::ReadSequential(source) => source.stored_offset().min(context.chunk_len as u64),
        };
        bytes.max(LEAST_FETCH)
    }

    pub(super) fn run(self, context: &Context, lane: usize) -> Staged {
        match self {
            Self::Open(unit) => Staged::Opened(unit.open(context)),
            Self::ReadPlain { file, offset, len, left, ticket } => {
                let start = Instant::now();
                let chunk = source::read_plain(&file, offset, len, left == len as u64, &context.chunks);
                Staged::ReadPlain(chunk, start.elapsed(), ticket)
            }
            Self::ReadSequential(mut source) => {
                let chunk = source.read(context.chunk_len, &context.chunks);
                let noted = source.take_entrances().into_iter().try_for_each(|entrance| {
                    let window = PackedWindow::new(entrance)?;
                    context.notes().windows.try_push((lane, window))
                });
                let chunk = if noted.is_ok() { chunk } else { Chunk::shortage() };
                Staged::ReadSequential(source, chunk)
            }
            Self::Frame(mut framer, chunk) => {
                let found = framer.take(chunk.bytes, chunk.flow);
                Staged::Framed(framer, found)
            }
            Self::Check(mut found, unit, ticket) => {
                context.rules.check(&mut found);
                unit.sift(&mut found);
                for item in found.iter_mut().filter(|_| context.keep != Keep::Payloads) {
                    if let Found::Records(run) = item {
                        run.drop_payloads(context.keep == Keep::Index);
                    }
                }
                Staged::Checked(found, ticket)
            }
        }
    }
}

enum Fetching {
    Unopened,
    Ready(Source),
    /// Waits for the caller to supply bytes.
    Starved(Box<Sequential>),
    /// A task has the source.
    Away,
    Over,
}

pub(crate) struct Lane {
    /// A reader's lanes are numbered in the order in which they are opened. A whole shard's has the shard's number.
    pub number: usize,
    unit: Arc<dyn Unit>,
    pub codec: Option<Codec>,
    /// The uncompressed size, where it is known in advance.
    pub size: Option<u64>,
    /// How far into the stored bytes fetching has got.
    pub(super) stored_offset: u64,
    /// Whether it is a plain file whose records are long.
    reads_double: bool,
    throttle: Throttle,
    fetching: Fetching,
    fetched: InOrder<Chunk>,
    /// `None` before the shard is open, while a task has it, and after the end.
    framer: Option<Box<Framer>>,
    /// Chunks between the start of their fetch and the end of their check.
    under_way: usize,
    unchecked: Vec<Stage>,
    checked: InOrder<Vec<Found>>,
    ready: VecDeque<Found>,
    ready_weight: usize,
}

impl Lane {
    pub(super) fn new(number: usize, unit: Arc<dyn Unit>) -> Self {
        Self {
            number,
            unit,
            codec: None,
            size: None,
            stored_offset: 0,
            reads_double: false,
            throttle: Throttle::default(),
            fetching: Fetching::Unopened,
            fetched: InOrder::default(),
            framer: None,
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

    /// A record that straddles two chunks is copied. Longer chunks halve that, which gains a tenth on
    /// batches of images. Short records lose more than that by falling out of the cache.
    pub(super) fn chunk_len(&self, context: &Context) -> usize {
        context.chunk_len << u32::from(self.reads_double)
    }

    /// The memory taken by chunks under way and by records that nobody has taken yet.
    pub(super) fn backlog(&self, context: &Context) -> usize {
        self.under_way * self.chunk_len(context) + self.ready_weight
    }

    /// The memory taken by a record that is not yet whole.
    pub(super) fn partial(&self) -> usize {
        self.framer.as_ref().map_or(0, |framer| framer.held())
    }

    pub(super) fn can_fetch(&self) -> bool {
        matches!(self.fetching, Fetching::Unopened | Fetching::Ready(_)) && self.throttle.admits()
    }

    /// Whether only one thread at a time can fetch, which makes fetching the bottleneck.
    pub(super) fn is_sequential(&self) -> bool {
        matches!(self.fetching, Fetching::Ready(Source::Sequential(_)) | Fetching::Starved(_))
    }

    /// The stored offset from which the caller must supply bytes, if the lane waits for that.
    pub(super) fn hunger(&self) -> Option<u64> {
        matches!(self.fetching, Fetching::Starved(_)).then_some(self.stored_offset)
    }

    pub(super) fn supply(&mut self, bytes: std::io::Result<Vec<u8>>) {
        self.fetching = match std::mem::replace(&mut self.fetching, Fetching::Away) {
            Fetching::Starved(mut source) => {
                source.supply(bytes);
                Fetching::Ready(Source::Sequential(source))
            }
            other => other,
        };
    }

    /// A task that brings in more bytes. The lane must be able to fetch.
    pub(super) fn fetch_task(&mut self, context: &Context) -> Stage {
        self.under_way += 1;
        match std::mem::replace(&mut self.fetching, Fetching::Away) {
            Fetching::Ready(Source::Plain { file, unread }) => {
                let (offset, left) = (unread.start, unread.end.saturating_sub(unread.start));
                let len = usize::try_from(left)
                    .ok()
                    .filter(|left| *left <= self.chunk_len(context))
                    .unwrap_or_else(|| to_mid_page(offset, self.chunk_len(context)));
                let unread = offset + len as u64..unread.end;
                self.stored_offset = unread.start.min(unread.end);
                self.fetching = if unread.is_empty() {
                    Fetching::Over
                } else {
                    Fetching::Ready(Source::Plain { file: Arc::clone(&file), unread })
                };
                self.throttle.start();
                Stage::ReadPlain { file, offset, len, left, ticket: self.fetched.ticket() }
            }
            Fetching::Ready(Source::Sequential(source)) => Stage::ReadSequential(source),
            Fetching::Unopened => Stage::Open(Arc::clone(&self.unit)),
            _ => unreachable!("the lane can fetch"),
        }
    }

    /// A task that moves fetched bytes along.
    pub(super) fn refine_task(&mut self) -> Option<Stage> {
        self.unchecked.pop().or_else(|| {
            self.framer.as_ref()?;
            let chunk = self.fetched.pop()?;
            Some(Stage::Frame(self.framer.take()?, chunk))
        })
    }

    pub(super) fn finish(&mut self, context: &Context, done: Staged) {
        match done {
            Staged::Opened(opened) => {
                self.under_way -= 1;
                match opened {
                    Ok(source) => self.opened(context, source),
                    Err(error) => self.make_ready(vec![Found::fatal(error, None)]),
                }
            }
            Staged::ReadPlain(chunk, took, ticket) => {
                self.throttle.finish(chunk.bytes.len(), took);
                self.fetched.put(ticket, chunk);
            }
            Staged::ReadSequential(source, chunk) => {
                self.codec = source.codec();
                self.stored_offset = source.stored_offset();
                self.fetching = match (&chunk.flow, &self.fetching) {
                    (Flow::End | Flow::Failed(_), _) | (_, Fetching::Over) => Fetching::Over,
                    (Flow::More, _) => Fetching::Ready(Source::Sequential(source)),
                    (Flow::Starved, _) => Fetching::Starved(source),
                };
                let ticket = self.fetched.ticket();
                self.fetched.put(ticket, chunk);
            }
            Staged::Framed(framer, found) => {
                if framer.is_done() {
                    self.fetching = Fetching::Over;
                } else {
                    self.framer = Some(framer);
                }
                if let Some(Found::Records(run)) = found.last() {
                    let is_long = run.framed_len() >= run.len() * (budget::CHUNK / 16);
                    self.reads_double |= is_long && self.size.is_some() && context.may_double();
                }
                if found.is_empty() {
                    self.under_way -= 1;
                } else {
                    self.unchecked.push(Stage::Check(found, Arc::clone(&self.unit), self.checked.ticket()));
                }
            }
            Staged::Checked(found, ticket) => {
                self.checked.put(ticket, found);
                while let Some(found) = self.checked.pop() {
                    self.under_way -= 1;
                    self.make_ready(found);
                }
            }
        }
    }

    pub(crate) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(crate) fn has_records(&self) -> bool {
        matches!(self.ready.front(), Some(Found::Records(_)))
    }

    /// What comes next in the file, with no more than `most` records if there is such a limit.
    pub(crate) fn take(&mut self, most: Option<usize>) -> Option<Found> {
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

    fn opened(&mut self, context: &Context, mut source: Source) {
        match &mut source {
            Source::Plain { file, .. } => (self.codec, self.size) = (Some(Codec::None), Some(file.size())),
            Source::Sequential(source) if context.keep == Keep::Index => source.note_seek_points(),
            Source::Sequential(_) => {}
        }
        self.framer =
            Some(Box::new(Framer::new(context.rules, self.unit.start(), self.size, context.carries.clone())));
        self.fetching = Fetching::Ready(source);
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
