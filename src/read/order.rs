//! The two ways in which records are put in order. Each owns its lanes.

use super::gather::{GatherTask, Gathered, Gatherer};
use super::piece::Next;
use super::shard::{Caller, LaneDone, LaneTask, Lanes, Request, Shard, Supply};
use super::stream::Sequencer;

#[expect(clippy::large_enum_variant, reason = "a pipeline has just one")]
pub(super) enum Order {
    Streamed(Sequencer),
    Gathered(Gatherer),
}

pub(super) enum OrderTask {
    Lane(LaneTask),
    Gather(GatherTask),
}

pub(super) enum OrderDone {
    Lane(LaneDone),
    Gather(Gathered),
}

impl Order {
    /// A task that brings in more records.
    pub(super) fn next_task(&mut self) -> Option<OrderTask> {
        if let Self::Gathered(gatherer) = self
            && let Some(task) = gatherer.next_task()
        {
            return Some(OrderTask::Gather(task));
        }
        self.lanes()?.fetch_task().map(OrderTask::Lane)
    }

    pub(super) fn finish(&mut self, done: OrderDone) {
        match (self, done) {
            (Self::Streamed(sequencer), OrderDone::Lane(done)) => sequencer.lanes.finish(done),
            (Self::Gathered(gatherer), OrderDone::Lane(done)) => gatherer.finish_lane(done),
            (Self::Gathered(gatherer), OrderDone::Gather(done)) => gatherer.finish(done),
            (Self::Streamed(_), OrderDone::Gather(_)) => unreachable!("a stream has no such task"),
        }
    }

    /// A gathered batch has its own end, so `most` limits only the records of a stream.
    pub(super) fn next_piece(&mut self, most: Option<usize>) -> Next {
        match self {
            Self::Streamed(sequencer) => sequencer.next_piece(most),
            Self::Gathered(gatherer) => gatherer.next_piece(),
        }
    }

    /// The bytes that the caller should supply now, if any.
    pub(super) fn request(&self, caller: Caller) -> Option<Request> {
        match self {
            Self::Streamed(sequencer) => sequencer.request(caller),
            Self::Gathered(gatherer) => gatherer.request(caller),
        }
    }

    pub(super) fn supply(&mut self, lane: usize, bytes: std::io::Result<Supply>) {
        match self {
            Self::Streamed(sequencer) => sequencer.lanes.supply(lane, bytes),
            Self::Gathered(gatherer) => gatherer.supply(lane, bytes),
        }
    }

    pub(super) fn lanes(&mut self) -> Option<&mut Lanes> {
        match self {
            Self::Streamed(sequencer) => Some(&mut sequencer.lanes),
            Self::Gathered(gatherer) => gatherer.lanes(),
        }
    }

    pub(super) fn shard(&self, shard: usize) -> &Shard {
        match self {
            Self::Streamed(sequencer) => &sequencer.shards[shard],
            Self::Gathered(gatherer) => gatherer.catalog.shard(shard),
        }
    }
}
