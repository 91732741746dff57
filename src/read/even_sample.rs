//! Keeps some records from all over a source whose length is not known beforehand.
//!
//! Each record has a rank that follows from its place alone, and the sample is as many of the lowest ranks as fit.
//! So it does not depend on the order in which threads deliver.

use std::collections::BinaryHeap;

use super::options::ReadOptions;
use super::pipeline::Pipeline;
use super::scan::{Drafted, Scan};
use super::shard::{Keep, Shard};
use super::sweep::Collector;
use crate::error::{Damage, Result};
use crate::framer::Run;
use crate::memory::{self, Allocated};

/// 2^64 over the golden ratio. Its multiples leave even gaps, and follow no period that the data may have.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
/// About what it takes to hold a small record, here and in Python.
const LEAST_WEIGHT: usize = 256;
/// However large the records are, the sample has room for this many.
const FEWEST: usize = 8;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sampled {
    rank: u64,
    pub shard: usize,
    pub record: u64,
    pub payload: Vec<u8>,
}

/// A scan that keeps a sample.
pub(crate) struct SamplingScan {
    scan: Scan,
    kept: BinaryHeap<Sampled>,
    room: usize,
    weight: usize,
    /// The lowest rank that has been turned away.
    bound: u64,
}

impl SamplingScan {
    /// `room` is in bytes. Without any, it is a plain scan, whose threads let go of the payloads at once.
    pub(crate) fn start(
        shards: Vec<Shard>,
        options: &ReadOptions,
        room: usize,
    ) -> Result<(Pipeline<Drafted>, Self)> {
        let (pipeline, scan) =
            Scan::start(shards, options, if room == 0 { Keep::Counts } else { Keep::Payloads })?;
        Ok((pipeline, Self { scan, kept: BinaryHeap::new(), room, weight: 0, bound: u64::MAX }))
    }

    fn take_from(&mut self, run: &Run) -> Allocated {
        if self.room == 0 {
            return Ok(());
        }
        let shard = run.shard();
        let start = fastrand::Rng::with_seed(shard as u64).u64(..);
        for (index, (bytes, len)) in run.padded_payloads().enumerate() {
            let record = run.position(index).record;
            let rank = start.wrapping_add(record.wrapping_mul(GOLDEN));
            if rank >= self.bound {
                continue;
            }
            self.kept.try_reserve(1)?;
            self.kept.push(Sampled { rank, shard, record, payload: memory::copy(&bytes[..len])? });
            self.weight += self.weigh(len);
            while self.weight > self.room
                && let Some(last) = self.kept.pop()
            {
                (self.bound, self.weight) = (last.rank, self.weight - self.weigh(last.payload.len()));
            }
        }
        Ok(())
    }

    fn weigh(&self, len: usize) -> usize {
        len.max(LEAST_WEIGHT).min(self.room / FEWEST)
    }

    /// The records come by rank, so that the first few are an even sample too.
    pub(crate) fn finish(self) -> (Scan, Vec<Sampled>) {
        (self.scan, self.kept.into_sorted_vec())
    }
}

impl Collector<Drafted> for SamplingScan {
    fn add<'a>(&mut self, mut runs: impl Iterator<Item = &'a Run>, _: Option<Drafted>) -> Allocated {
        runs.try_for_each(|run| self.take_from(run).and_then(|()| self.scan.add([run].into_iter(), None)))
    }

    fn note(&mut self, shard: usize, damage: Damage, was_skipped: bool) -> Result<()> {
        self.scan.note(shard, damage, was_skipped)
    }
}
