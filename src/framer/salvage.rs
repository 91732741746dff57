//! The framer's slow path: names each fault and, if asked, finds the records after it.
//!
//! - After a bad payload, the length is trusted if it ends at a valid header or at or past the end.
//! - After a bad header, the boundary that the payload's checksum confirms is preferred.
//! - Otherwise reading resumes at the next frame whose two checksums hold. That frame may be nested
//!   in a payload, so the damage is marked as guessed.

use super::{Found, Origin, Rules, Run};
use crate::checksum::{MaskedCrc, RunningCrc};
use crate::codec::{HEAD_LEN, foreign};
use crate::error::{Damage, Error, ErrorKind};
use crate::frame::{self, FOOTER_LEN, HEADER_LEN, OVERHEAD};
use crate::memory::buffer::{Buffer, grow};
use crate::memory::{self, Allocated, TryVec, budget};
use crate::position::Position;

pub(super) enum Outcome {
    /// More input is needed.
    Waiting,
    /// Nothing is amiss any more. These bytes begin the next frame.
    Recovered(Buffer),
    Done,
}

pub(super) struct Salvage {
    rules: Rules,
    shard: usize,
    size: Option<u64>,
    window: Buffer,
    /// The stream offset of `window[0]`.
    base: u64,
    search: Option<Search>,
    looking_ahead: Allowance,
    failed_checks: Allowance,
}

/// A hunt for the boundary that ends some damage. Its indexes point into the window.
struct Search {
    error: Error,
    /// The next place to try.
    next: usize,
    /// After a bad header: the checksum of its supposed payload, up to an index.
    payload: Option<(RunningCrc, usize)>,
    /// The first intact frame, to fall back on if no boundary is confirmed.
    candidate: Option<usize>,
    /// Whether a frame went unchecked for want of allowance.
    passed_over: bool,
}

/// Keeps work that rereads bytes in proportion to the bytes passed, and so salvage linear in time.
struct Allowance {
    origin: u64,
    spent: u64,
}

impl Allowance {
    fn left(&self, offset: u64) -> usize {
        let earned =
            (offset - self.origin).saturating_mul(8).saturating_add(2 * budget::SALVAGE_LOOKAHEAD as u64);
        usize::try_from(earned.saturating_sub(self.spent)).unwrap_or(usize::MAX)
    }

    fn spend(&mut self, bytes: usize) {
        self.spent += bytes as u64;
    }
}

/// What lies at a boundary where the walk over flawless frames stopped.
enum Verdict {
    NeedsMore,
    /// The start of a frame with nothing wrong so far.
    Regular,
    Search(Error, Option<usize>),
    /// Damage that ends at this index.
    Lost {
        error: Error,
        end: usize,
        guessed: bool,
    },
    Last(Found),
}

impl Salvage {
    pub(super) fn new(rules: Rules, shard: usize, size: Option<u64>, offset: u64, window: Buffer) -> Self {
        let allowance = || Allowance { origin: offset, spent: 0 };
        Self {
            rules,
            shard,
            size,
            window,
            base: offset,
            search: None,
            looking_ahead: allowance(),
            failed_checks: allowance(),
        }
    }

    pub(super) fn held(&self) -> usize {
        self.window.len()
    }

    /// Takes more input and reports all that can be settled, moving `position` past it.
    pub(super) fn advance(
        &mut self,
        more: &[u8],
        at_end: bool,
        position: &mut Position,
        out: &mut Vec<Found>,
    ) -> Allocated<Outcome> {
        grow(&mut self.window, more, usize::MAX)?;
        loop {
            memory::check()?;
            // A run, a fault, and the report of a shortage.
            out.make_room(3)?;
            let verdict = match self.search.take() {
                Some(search) => self.search(search, at_end, *position),
                None => {
                    let at = self.emit_flawless(position, out)?;
                    self.judge(at, at_end, *position)
                }
            };
            match verdict {
                Verdict::NeedsMore => {
                    self.forget_the_settled(*position);
                    return Ok(Outcome::Waiting);
                }
                Verdict::Regular => {
                    return Ok(Outcome::Recovered(
                        memory::copy(&self.window[self.index(*position)..])?.into(),
                    ));
                }
                Verdict::Search(error, payload) => {
                    self.search = Some(Search {
                        error,
                        next: self.index(*position) + 1,
                        payload: payload.map(|start| (RunningCrc::new(), start)),
                        candidate: None,
                        passed_over: false,
                    });
                }
                Verdict::Lost { error, end, guessed } => {
                    let resume =
                        Position { record: position.record.saturating_add(1), offset: self.offset(end) };
                    let length = Some(resume.offset - position.offset);
                    out.push(Found::Fault(
                        Damage { error: error.at(*position), length, guessed },
                        Some(resume),
                    ));
                    *position = resume;
                }
                Verdict::Last(found) => {
                    out.push(found);
                    return Ok(Outcome::Done);
                }
            }
        }
    }

    fn emit_flawless(&mut self, position: &mut Position, out: &mut Vec<Found>) -> Allocated<usize> {
        let start = self.index(*position);
        let bounds = self.rules.walk(&self.window[start..], 0)?;
        let end = start + bounds[bounds.len() - 1];
        if end > start {
            let run = Run::new(
                memory::copy(&self.window[start..end])?.into(),
                bounds,
                Origin { shard: self.shard, position: *position },
            );
            *position = run.position(run.len());
            out.push(Found::Records(run));
        }
        Ok(end)
    }

    fn judge(&mut self, at: usize, at_end: bool, position: Position) -> Verdict {
        let rest = &self.window[at..];
        let fatal = |error: Error, length| Verdict::Last(Found::fatal(error.at(position), length));
        let mut body = rest;
        let length = match frame::get_header(&mut body) {
            Ok(length) => length,
            Err(_) if rest.len() < HEADER_LEN && !at_end => return Verdict::Regular,
            Err(_) if rest.is_empty() => return Verdict::Last(Found::End),
            Err(_) if position.offset == 0 && rest.len() < HEAD_LEN && !at_end => {
                return Verdict::NeedsMore;
            }
            Err(error) => {
                let foreign = (position.offset == 0).then(|| foreign::identify(rest)).flatten();
                let error = foreign.unwrap_or(error);
                return match (rest.len() < HEADER_LEN, self.rules.salvage) {
                    (true, _) => fatal(error, Some(rest.len() as u64)),
                    (false, true) => Verdict::Search(error, Some(at + HEADER_LEN)),
                    (false, false) => fatal(error, None),
                };
            }
        };
        let Some(len) = self.rules.frame_len(rest) else {
            return fatal(
                ErrorKind::RecordTooLarge { length, limit: self.rules.max_record_size }.into(),
                None,
            );
        };
        if len > rest.len() {
            let present =
                if at_end { Some(rest.len() as u64) } else { self.size.map(|size| size - position.offset) };
            let Some(present) = present.filter(|present| *present < len as u64) else {
                return Verdict::Regular;
            };
            if self.rules.salvage && !at_end {
                return Verdict::NeedsMore;
            }
            let error = frame::cut_payload(length, present - HEADER_LEN as u64).at(position);
            let guessed = self.rules.salvage && self.holds_frame_ending_at(at + 1, self.window.len());
            return Verdict::Last(Found::Fault(Damage { error, length: Some(present), guessed }, None));
        }
        if rest.len() - len < HEADER_LEN && !at_end {
            return Verdict::NeedsMore;
        }
        let error = frame::check_payload(&rest[..len]).expect_err("the walk stopped at this frame");
        let end = at + len;
        let ends_well = len == rest.len() || frame::peek_length(&rest[len..]).is_some();
        // A frame that covers this one's footer cannot be nested in its payload: the record was cut,
        // and what was appended happens to fill the gap.
        if ends_well && !self.holds_frame_ending_at(at + 1, end) {
            return Verdict::Lost { error, end, guessed: self.holds_frame_across(at + 1, end) };
        }
        if self.failed_checks.left(position.offset) == 0 {
            return Verdict::Lost { error, end, guessed: true };
        }
        self.failed_checks.spend(len);
        Verdict::Search(error, None)
    }

    /// Whether a valid header in `from..end` declares a frame that ends exactly at `end`.
    fn holds_frame_ending_at(&self, from: usize, end: usize) -> bool {
        let bytes = &self.window[..end];
        (from..end.saturating_sub(OVERHEAD - 1)).any(|at| {
            let length = (end - at - OVERHEAD) as u64;
            bytes[at..].starts_with(&length.to_le_bytes()) && frame::peek_length(&bytes[at..]).is_some()
        })
    }

    /// Whether a valid header in `from..end` declares a frame that goes on past `end`.
    ///
    /// The record before may then have been cut, and the header at `end` be nested in that frame.
    fn holds_frame_across(&self, mut from: usize, end: usize) -> bool {
        while end < self.window.len() && self.seek_header(&mut from, end) {
            if self.rules.frame_len(&self.window[from..]).is_some_and(|len| len > end - from) {
                return true;
            }
            from += 1;
        }
        false
    }

    fn search(&mut self, mut search: Search, at_end: bool, position: Position) -> Verdict {
        let reach = self.looking_ahead.left(position.offset).min(budget::SALVAGE_LOOKAHEAD);
        let out_of_reach = loop {
            let stop = search.candidate.map_or(usize::MAX, |candidate| candidate + reach);
            if !self.seek_header(&mut search.next, stop) {
                break search.next >= stop;
            }
            let at = search.next;
            // A header is eight bytes and their checksum, so a nested one passes for a short payload.
            let follows_nested_header = search.candidate.is_some_and(|nested| nested + HEADER_LEN == at);
            if !follows_nested_header && self.confirms(&mut search, at) {
                return Verdict::Lost { error: search.error, end: at, guessed: false };
            }
            if search.candidate.is_none() {
                match self.is_intact(&mut search, at, at_end) {
                    None => break false,
                    Some(true) if search.payload.is_none() => {
                        return Verdict::Lost { error: search.error, end: at, guessed: true };
                    }
                    Some(intact) => search.candidate = intact.then_some(at),
                }
            }
            search.next += 1;
        };
        if !out_of_reach && !at_end {
            self.search = Some(search);
            return Verdict::NeedsMore;
        }
        let end = self.window.len();
        let confirmed = !out_of_reach && self.confirms(&mut search, end);
        match search.candidate {
            Some(candidate) if !confirmed => {
                self.looking_ahead.spend(search.next - candidate);
                Verdict::Lost { error: search.error, end: candidate, guessed: true }
            }
            _ => Verdict::Lost { error: search.error, end, guessed: search.passed_over && !confirmed },
        }
    }

    /// Moves `next` to the first valid header before `stop`, or else as far as could be examined.
    fn seek_header(&self, next: &mut usize, stop: usize) -> bool {
        let end = self.window.len().saturating_sub(HEADER_LEN - 1).min(stop).max(*next);
        // No record has a terabyte, so the length's top three bytes rule out most places cheaply.
        let found = (*next..end).find(|&at| {
            let header = &self.window[at..at + HEADER_LEN];
            header[5] | header[6] | header[7] == 0 && frame::peek_length(header).is_some()
        });
        *next = found.unwrap_or(end);
        found.is_some()
    }

    /// Whether the four bytes before `boundary` are the checksum of the supposed payload.
    fn confirms(&self, search: &mut Search, boundary: usize) -> bool {
        let Some((crc, upto)) = search.payload.as_mut().filter(|(_, upto)| *upto + FOOTER_LEN <= boundary)
        else {
            return false;
        };
        let (payload, stored) = self.window[*upto..boundary].split_last_chunk().expect("checked above");
        crc.update(payload);
        *upto += payload.len();
        crc.so_far() == MaskedCrc::from_bytes(*stored)
    }

    /// Whether the frame whose valid header lies at `at` is whole and sound, or `None` if that needs more input.
    fn is_intact(&mut self, search: &mut Search, at: usize, at_end: bool) -> Option<bool> {
        let rest = &self.window[at..];
        let Some(len) = self.rules.frame_len(rest) else {
            search.passed_over = true;
            return Some(false);
        };
        let Some(frame) = rest.get(..len) else {
            let past_the_end = self.size.is_some_and(|size| len as u64 > size - self.offset(at));
            return (at_end || past_the_end).then_some(false);
        };
        if self.failed_checks.left(self.offset(at)) == 0 {
            search.passed_over = true;
            return Some(false);
        }
        let intact = frame::check_payload(frame).is_ok();
        if !intact {
            self.failed_checks.spend(len);
        }
        Some(intact)
    }

    /// Drops the window's start once nothing can return to it, so long damage takes no memory.
    fn forget_the_settled(&mut self, position: Position) {
        let settled = match &self.search {
            Some(search) => search.candidate.unwrap_or(search.next).saturating_sub(FOOTER_LEN),
            None => self.index(position),
        };
        // Moving the rest down is linear in all only if at least as much goes as stays.
        if settled < self.window.len() / 2 {
            return;
        }
        if let Some(search) = &mut self.search {
            if let Some((crc, upto)) = &mut search.payload {
                crc.update(&self.window[(*upto).min(settled)..settled]);
                *upto = upto.saturating_sub(settled);
            }
            search.next -= settled;
            search.candidate = search.candidate.map(|candidate| candidate - settled);
        }
        self.window.drain(..settled);
        self.base += settled as u64;
    }

    fn index(&self, position: Position) -> usize {
        usize::try_from(position.offset - self.base).expect("the position lies in the window")
    }

    fn offset(&self, index: usize) -> u64 {
        self.base + index as u64
    }
}
