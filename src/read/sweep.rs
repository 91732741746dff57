//! Runs a pipeline to its end for one result, instead of handing its jobs out.

use std::time::{Duration, Instant};

use super::pipeline::{Pipeline, Poll};
use crate::error::{Damage, Result};
use crate::framer::Run;
use crate::memory::Allocated;

/// Adds the jobs of a sweep up to its result.
pub(crate) trait Collector<T>: Send {
    fn add<'a>(&mut self, runs: impl Iterator<Item = &'a Run>, output: Option<T>) -> Allocated;
    /// Takes a fault in a shard. An error ends the sweep.
    fn note(&mut self, shard: usize, damage: Damage, was_skipped: bool) -> Result<()>;
}

/// Works for about `patience`. It answers only pending, hungry or the end.
pub(crate) fn sweep<T: Send>(
    pipeline: &mut Pipeline<T>,
    collector: &mut impl Collector<T>,
    patience: Duration,
) -> Result<Poll> {
    let start = Instant::now();
    loop {
        let left = patience.saturating_sub(start.elapsed());
        let poll = pipeline.poll(left);
        pipeline.damage.drain(..).try_for_each(|(shard, damage)| collector.note(shard, damage, true))?;
        match poll {
            Poll::Ready => {
                let output = pipeline.output.take();
                collector.add(pipeline.runs(), output)?;
                pipeline.consume(usize::MAX);
            }
            Poll::Failed(shard, damage) => collector.note(shard, damage, false)?,
            Poll::Aborted(error) => return Err(error),
            Poll::Homeless(values) => pipeline.house(values, |_| None),
            Poll::Pending => {}
            Poll::Hungry(_) | Poll::End => return Ok(poll),
        }
        if left.is_zero() {
            return Ok(Poll::Pending);
        }
    }
}
