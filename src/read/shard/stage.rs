//! The tasks of a lane. Each is one stage of one chunk, and runs outside the pool's lock.

use std::sync::Arc;

use super::context::{Context, Keep};
use super::segments::Segments;
use super::source::{Access, Chunk, Sequential, Source};
use super::throttle::Timing;
use crate::codec::Flow;
use crate::error::Result;
use crate::file::LocalFile;
use crate::framer::{Found, Framer, Guess, Origin};
use crate::index::PackedWindow;
use crate::memory::TryVec;
use crate::memory::buffer::Spares;
use crate::pool::Ticket;

/// The smallest fetch takes as long as reading this many bytes.
const LEAST_FETCH: u64 = 32 << 10;
/// Checking fewer bytes than this takes less time than handing out a task for it.
const LIGHT_CHECK: usize = 16 << 10;

/// What one lane reads from front to back: a shard from some record on, or a part of one.
pub(crate) trait Unit: Send + Sync {
    fn start(&self) -> Origin;
    fn access(&self) -> &Access;
    fn open(&self, context: &Context) -> Result<Source>;
    /// Leaves out of some verified records those that are not wanted.
    fn sift(&self, _found: &mut Vec<Found>) {}
    fn sifts(&self) -> bool {
        false
    }
}

/// One read by position.
pub(super) struct FileRead {
    pub file: Arc<LocalFile>,
    pub offset: u64,
    pub len: usize,
    /// The bytes that the lane has yet to read, these included.
    pub left: u64,
}

impl FileRead {
    fn run(self, spares: &Spares) -> (Chunk, Timing) {
        let Ok(mut bytes) = spares.scratch(self.len) else { return (Chunk::shortage(), Timing::default()) };
        let ((filled, failure), timing) = Timing::of(self.len, || self.file.fill(&mut bytes, self.offset));
        let flow =
            failure.map_or(if self.left == self.len as u64 { Flow::End } else { Flow::More }, Flow::Failed);
        (Chunk::new(bytes.cut_to(filled), flow), timing)
    }
}

/// A chunk's place in its lane, the memory that is counted for it, and whether to walk it before its turn.
#[derive(Clone, Copy)]
pub(super) struct Booking {
    pub ticket: Ticket,
    pub weight: usize,
    pub guesses: bool,
}

pub(super) enum Stage {
    Open(Arc<dyn Unit>),
    ReadPlain(FileRead, Booking),
    /// Both stages at once, for chunks that have none before them to wait for.
    ReadAndFrame(Vec<FileRead>, Booking, Box<Framer>, Arc<dyn Unit>),
    InflateSegment(Arc<Segments>, usize, Booking),
    /// Compressed bytes, for a decompressor that will come to them.
    ReadStored(FileRead, Ticket),
    ReadSequential(Box<Sequential>, Booking),
    /// Each chunk comes with the memory that is counted for it.
    Frame(Box<Framer>, Vec<(Chunk, usize)>, Arc<dyn Unit>),
    Check(Vec<Found>, Arc<dyn Unit>, Booking),
}

pub(super) enum Staged {
    Opened(Result<Source>),
    /// With the timing of a plain read.
    Fetched(Chunk, Booking, Option<Timing>),
    ReadStored(Chunk, Ticket),
    ReadSequential(Box<Sequential>, Chunk, Booking),
    Framed(Box<Framer>, Vec<Framed>, Option<Timing>),
    Checked(Vec<Found>, Booking),
}

/// What one chunk has completed.
pub(super) struct Framed {
    pub found: Vec<Found>,
    pub weight: usize,
    /// The mean framed size of the last records, if there are any.
    pub record_len: Option<usize>,
    pub is_checked: bool,
}

impl Stage {
    /// Roughly the bytes that it shows there are to read.
    pub(super) fn effort(&self, context: &Context) -> u64 {
        let bytes = match self {
            Self::Frame(..) | Self::Check(..) => return 0,
            Self::Open(_) => 0,
            // All of such a file can be read in parallel, so a large one starts the threads at once.
            Self::ReadPlain(read, _) | Self::ReadStored(read, _) => read.left,
            Self::ReadAndFrame(reads, ..) => reads[0].left,
            Self::InflateSegment(segments, ..) => segments.bound(segments.len()).offset,
            Self::ReadSequential(source, _) => source.stored_offset().min(context.chunk_len as u64),
        };
        bytes.max(LEAST_FETCH)
    }

    pub(super) fn run(self, context: &Context, lane: usize) -> Staged {
        let guess = |mut chunk: Chunk, booking: Booking| {
            chunk.guess =
                booking.guesses.then(|| Guess::new(context.rules, &chunk.bytes, &context.carries)).flatten();
            chunk
        };
        match self {
            Self::Open(unit) => Staged::Opened(unit.open(context)),
            Self::ReadPlain(read, booking) => {
                let (chunk, timing) = read.run(&context.chunks);
                Staged::Fetched(guess(chunk, booking), booking, Some(timing))
            }
            Self::ReadAndFrame(reads, booking, mut framer, unit) => {
                let (mut framed, mut last, mut weight) = (Vec::new(), None, booking.weight);
                let is_one_of_several = reads.len() > 1;
                for read in reads {
                    let (chunk, timing) = read.run(&context.chunks);
                    let mut one = frame(
                        &mut framer,
                        guess(chunk, booking),
                        std::mem::take(&mut weight),
                        &*unit,
                        context,
                    );
                    // Only one chunk's memory is counted, so each must be freed before the next is read.
                    if is_one_of_several && !std::mem::replace(&mut one.is_checked, true) {
                        check(&mut one.found, &*unit, context);
                    }
                    framed.push(one);
                    last = Some(timing);
                }
                Staged::Framed(framer, framed, last)
            }
            Self::InflateSegment(segments, segment, booking) => {
                let (bytes, seam) = segments.inflate(segment, &context.stored, &context.chunks).unzip();
                let flow = if segment + 1 == segments.len() { Flow::End } else { Flow::More };
                let chunk = Chunk { seam, ..Chunk::new(bytes.unwrap_or_default(), flow) };
                Staged::Fetched(guess(chunk, booking), booking, None)
            }
            Self::ReadStored(read, ticket) => Staged::ReadStored(read.run(&context.stored).0, ticket),
            Self::ReadSequential(mut source, booking) => {
                let chunk = source.read(context.chunk_len, &context.chunks);
                let noted = source.take_entrances().into_iter().try_for_each(|entrance| {
                    let window = PackedWindow::new(entrance)?;
                    context.notes().windows.try_push((lane, window))
                });
                Staged::ReadSequential(source, if noted.is_ok() { chunk } else { Chunk::shortage() }, booking)
            }
            Self::Frame(mut framer, chunks, unit) => {
                let framed = chunks
                    .into_iter()
                    .map(|(chunk, weight)| frame(&mut framer, chunk, weight, &*unit, context));
                let framed = framed.collect();
                Staged::Framed(framer, framed, None)
            }
            Self::Check(mut found, unit, booking) => {
                check(&mut found, &*unit, context);
                Staged::Checked(found, booking)
            }
        }
    }
}

/// Frames a chunk, and checks it as well if there is next to nothing left to check.
fn frame(framer: &mut Framer, chunk: Chunk, weight: usize, unit: &dyn Unit, context: &Context) -> Framed {
    let mut found = framer.take_guessed(chunk.bytes, chunk.guess, chunk.flow);
    let record_len = match found.last() {
        Some(Found::Records(run)) => Some(run.framed_len() / run.len()),
        _ => None,
    };
    let is_light = found.iter().map(Found::unchecked_len).sum::<usize>() < LIGHT_CHECK
        && !unit.sifts()
        && !context.visits_each_record(record_len.unwrap_or(0));
    let is_checked = is_light || found.is_empty();
    if is_checked {
        check(&mut found, unit, context);
    }
    Framed { found, weight, record_len, is_checked }
}

/// Verifies records, and leaves of them what the reader keeps.
fn check(found: &mut Vec<Found>, unit: &dyn Unit, context: &Context) {
    context.rules.check(found);
    unit.sift(found);
    for item in found {
        match item {
            Found::Records(run) if context.keep.has_payloads() => context.slim(run),
            Found::Records(run) => run.drop_payloads(context.keep == Keep::Index),
            _ => {}
        }
    }
}
