//! Cuts a stream of chunks into records. It does no I/O, and alone owns offsets, record numbers,
//! limits and salvage.
//!
//! This file is the fast path, which knows only flawless frames. Anything else goes to [`salvage`].

mod guess;
mod run;
mod salvage;

use std::mem;

use crate::codec::Flow;
use crate::error::{Damage, Error, ErrorKind};
use crate::frame::{self, HEADER_LEN, OVERHEAD};
use crate::memory::buffer::{Buffer, Spares, grow};
use crate::memory::{self, Allocated, NoMemory, TryVec};
use crate::position::Position;
pub(crate) use guess::Guess;
pub(crate) use run::{Excerpt, Origin, Run};
use salvage::{Outcome, Salvage};

/// What a file holds next.
pub(crate) enum Found {
    Records(Run),
    /// A fault, and the boundary at which reading goes on. With no boundary the file is over.
    Fault(Damage, Option<Position>),
    End,
}

impl Found {
    /// The bytes that [`Rules::check`] has yet to look at.
    pub(crate) fn unchecked_len(&self) -> usize {
        match self {
            Self::Records(run) if !run.is_checked() => run.framed_len(),
            _ => 0,
        }
    }

    /// A fault that ends the file.
    pub(crate) fn fatal(error: Error, length: Option<u64>) -> Self {
        Self::Fault(Damage { error, length, guessed: false }, None)
    }

    /// Roughly the memory that it holds.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Records(run) => run.weight(),
            _ => 256,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rules {
    pub max_record_size: u64,
    /// Whether payload checksums count.
    pub verify: bool,
    /// Whether to look for more records after damage.
    pub salvage: bool,
}

impl Rules {
    /// Salvage must know at once whether a payload holds. Otherwise that check is left to
    /// [`Rules::check`], which can run on many threads.
    fn checks_while_framing(self) -> bool {
        self.verify && self.salvage
    }

    /// The size of the frame that `bytes` start with, if its header is whole, valid and within the limit.
    #[inline]
    fn frame_len(self, bytes: &[u8]) -> Option<usize> {
        let length = frame::peek_length(bytes).filter(|length| *length <= self.max_record_size)?;
        usize::try_from(length).ok()?.checked_add(OVERHEAD)
    }

    /// The bounds of the flawless frames that follow `start` in `bytes`, beginning with `start`.
    fn walk(self, bytes: &[u8], start: usize) -> Allocated<Vec<usize>> {
        let mut rest = &bytes[start..];
        let likely = self.frame_len(rest).map_or(0, |len| rest.len() / len.max(64));
        let mut bounds = memory::with_capacity(likely + 2)?;
        bounds.push(start);
        while let Some((frame, after)) = self.frame_len(rest).and_then(|len| rest.split_at_checked(len)) {
            if self.checks_while_framing() && frame::check_payload(frame).is_err() {
                break;
            }
            rest = after;
            bounds.try_push(bytes.len() - rest.len())?;
        }
        // Damage can stop one walk after another at its first frame.
        bounds.shrink_to(2 * bounds.len());
        Ok(bounds)
    }

    /// The bounds that a walk finds, and a copy of what follows them.
    fn split(self, bytes: &[u8], start: usize, spares: &Spares) -> Allocated<(Vec<usize>, Buffer)> {
        let (bounds, mut tail) = (self.walk(bytes, start)?, spares.empty());
        tail.try_extend_from_slice(&bytes[bounds[bounds.len() - 1]..])?;
        Ok((bounds, tail))
    }

    /// Does what a [`Framer`] has left to do: completes records that straddle two chunks, checks payloads,
    /// and ends `found` at the first bad one.
    pub(crate) fn check(self, found: &mut Vec<Found>) {
        for item in &mut *found {
            if let Found::Records(run) = item {
                run.complete();
            }
        }
        if !self.verify || self.checks_while_framing() {
            return;
        }
        for index in 0..found.len() {
            if let Found::Records(run) = &mut found[index]
                && let Some((intact, error)) = run.first_bad_payload()
            {
                let fault = Found::fatal(error.at(run.position(intact)), None);
                *run = run.split_to(intact);
                found.truncate(index + usize::from(intact > 0));
                found.push(fault);
                return;
            }
        }
    }
}

pub(crate) struct Framer {
    rules: Rules,
    shard: usize,
    /// The boundary at which the bytes not yet handed out begin.
    position: Position,
    /// The stream's size, if known, which exposes a lying length before any of it is gathered.
    size: Option<u64>,
    phase: Phase,
    spares: Spares,
}

enum Phase {
    /// Holds the start of a frame that runs on into the next chunk, or nothing.
    Framing(Buffer),
    Salvaging(Box<Salvage>),
    Done,
}

impl Framer {
    pub(crate) fn new(rules: Rules, start: Origin, size: Option<u64>, spares: Spares) -> Self {
        let Origin { shard, position } = start;
        Self { rules, shard, position, size, phase: Phase::Framing(Buffer::default()), spares }
    }

    /// Whether the file has ended, cleanly or not. Further input is ignored.
    pub(crate) fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    /// How many bytes wait inside for more input.
    pub(crate) fn held(&self) -> usize {
        match &self.phase {
            Phase::Framing(carry) => carry.len(),
            Phase::Salvaging(salvage) => salvage.held(),
            Phase::Done => 0,
        }
    }

    /// Takes the stream's next bytes and how it stands after them, and returns what they complete.
    pub(crate) fn take(&mut self, chunk: Buffer, flow: Flow) -> Vec<Found> {
        self.take_guessed(chunk, None, flow)
    }

    /// The same for a chunk that may have been walked already.
    pub(crate) fn take_guessed(&mut self, chunk: Buffer, guess: Option<Guess>, flow: Flow) -> Vec<Found> {
        let mut found = Vec::new();
        self.push(chunk, guess, &mut found);
        match flow {
            Flow::More | Flow::Starved => {}
            Flow::End => self.finish(None, &mut found),
            Flow::Failed(error) => self.finish(Some(error), &mut found),
        }
        found
    }

    fn push(&mut self, chunk: Buffer, guess: Option<Guess>, out: &mut Vec<Found>) {
        match mem::replace(&mut self.phase, Phase::Done) {
            Phase::Framing(carry) => self.frame(carry, chunk, guess, out),
            Phase::Salvaging(salvage) => self.salvage(salvage, &chunk, false, out),
            Phase::Done => {}
        }
    }

    /// Takes the stream's end, or the failure that cut it short.
    fn finish(&mut self, failure: Option<Error>, out: &mut Vec<Found>) {
        let salvage = match mem::replace(&mut self.phase, Phase::Done) {
            Phase::Framing(carry) => self.start_salvage(carry),
            Phase::Salvaging(salvage) => salvage,
            Phase::Done => return,
        };
        let Some(failure) = failure else {
            return self.salvage(salvage, &[], true, out);
        };
        // A failed transfer says nothing about the bytes, so it must not settle a search for damage.
        if failure.is_corrupt_data() {
            self.salvage(salvage, &[], true, out);
            // The failure is the reason for the end, and for a record that the end cut.
            match out.last() {
                Some(Found::Fault(damage, _))
                    if !matches!(damage.error.kind(), ErrorKind::UnexpectedEof(_)) =>
                {
                    return;
                }
                _ => drop(out.pop()),
            }
        }
        out.push(Found::fatal(failure.at(self.position), None));
    }

    fn frame(&mut self, mut carry: Buffer, chunk: Buffer, guess: Option<Guess>, out: &mut Vec<Found>) {
        let mut rest = &chunk[..];
        // Copying the rest of a long record would hold up every later chunk, so the check does it.
        let straddler = self.plausible_frame_len(&carry).filter(|len| {
            let is_confirmed = guess.as_ref().is_some_and(|guess| guess.has_frames_from(len - carry.len()));
            is_confirmed && *len <= carry.capacity() && !self.rules.checks_while_framing()
        });
        if let Some(len) = straddler {
            rest = &rest[len - carry.len()..];
            self.emit(carry, vec![0, len], false, out);
        } else if !carry.is_empty() {
            let (header, after) = rest.split_at(HEADER_LEN.saturating_sub(carry.len()).min(rest.len()));
            carry.extend_from_slice(header);
            rest = after;
            if carry.len() < HEADER_LEN {
                self.phase = Phase::Framing(carry);
                return;
            }
            let Some(len) = self.plausible_frame_len(&carry) else {
                return self.salvage(self.start_salvage(carry), rest, false, out);
            };
            let (body, after) = rest.split_at((len - carry.len()).min(rest.len()));
            if grow(&mut carry, body, len).is_err() {
                return out.push(out_of_memory(self.rules, len - OVERHEAD, self.position));
            }
            rest = after;
            if carry.len() < len {
                self.phase = Phase::Framing(carry);
                return;
            }
            if self.rules.checks_while_framing() && frame::check_payload(&carry).is_err() {
                return self.salvage(self.start_salvage(carry), rest, false, out);
            }
            self.emit(carry, vec![0, len], false, out);
        }

        let start = chunk.len() - rest.len();
        let guessed = guess.and_then(|guess| guess.confirmed_by(start));
        let is_checked = guessed.is_some();
        let split = guessed.map_or_else(|| self.rules.split(&chunk, start, &self.spares), Ok);
        let Ok((bounds, tail)) = split else { return out.push(self.shortage()) };
        self.emit(chunk, bounds, is_checked, out);
        if let (Some(_), [.., Found::Records(straddler), Found::Records(next)]) = (straddler, &mut out[..]) {
            straddler.ends_at_start_of(next);
        }
        if tail.len() < HEADER_LEN || self.plausible_frame_len(&tail).is_some_and(|len| len > tail.len()) {
            self.phase = Phase::Framing(tail);
        } else {
            self.salvage(self.start_salvage(tail), &[], false, out);
        }
    }

    /// As [`Rules::frame_len`], for a frame at the current position that the stream has room for.
    fn plausible_frame_len(&self, bytes: &[u8]) -> Option<usize> {
        let len = self.rules.frame_len(bytes)?;
        let fits = self.size.is_none_or(|size| len as u64 <= size.saturating_sub(self.position.offset));
        fits.then_some(len)
    }

    fn emit(&mut self, bytes: Buffer, bounds: Vec<usize>, is_checked: bool, out: &mut Vec<Found>) {
        if bounds.len() > 1 {
            let run = Run::new(bytes, bounds, Origin { shard: self.shard, position: self.position });
            self.position = run.position(run.len());
            out.push(Found::Records(if is_checked { run.checked() } else { run }));
        }
    }

    fn start_salvage(&self, bytes: Buffer) -> Box<Salvage> {
        Box::new(Salvage::new(self.rules, self.shard, self.size, self.position.offset, bytes))
    }

    fn salvage(&mut self, mut salvage: Box<Salvage>, more: &[u8], at_end: bool, out: &mut Vec<Found>) {
        self.phase = match salvage.advance(more, at_end, &mut self.position, out) {
            Ok(Outcome::Waiting) => Phase::Salvaging(salvage),
            Ok(Outcome::Recovered(carry)) => Phase::Framing(carry),
            Ok(Outcome::Done) => Phase::Done,
            Err(NoMemory) => {
                out.push(self.shortage());
                Phase::Done
            }
        };
    }

    /// The fault that ends the file when memory runs out between records.
    fn shortage(&self) -> Found {
        Found::fatal(Error::from(NoMemory).at(self.position), None)
    }
}

fn out_of_memory(rules: Rules, length: usize, position: Position) -> Found {
    let kind = ErrorKind::RecordTooLarge { length: length as u64, limit: rules.max_record_size };
    Found::fatal(Error::from(kind).at(position), None)
}
