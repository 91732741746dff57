//! What puts a reader's records in order: the files' own, or that of an [`Assignment`](crate::shuffle::Assignment).

use super::gather::gatherer::{GatherTask, Gathered};
use super::shard::lane::Lane;
use super::stream::cursor::Piece;
use crate::pool::Ticket;

pub(super) trait Feed: Send {
    /// The next piece, if it is ready, with no more than `most` records.
    fn next(&mut self, most: usize) -> Option<Piece>;

    fn is_finished(&self) -> bool;

    /// The units that are being read, and a few more that are read ahead, by their number.
    fn lanes(&self) -> &[Lane];

    fn lanes_mut(&mut self) -> &mut [Lane];

    /// How many of the first lanes are being read.
    fn active(&self) -> usize;

    /// The lane whose turn it is.
    fn awaited(&self) -> Option<&Lane>;

    /// Takes from the lanes whatever it holds on to, even while no job has room for it.
    fn absorb(&mut self) {}

    /// Whether its lanes need bytes now, if the caller is not to wait for many of them later.
    fn is_behind(&self) -> bool {
        false
    }

    fn gather_task(&mut self) -> Option<GatherTask> {
        None
    }

    fn finish_gathering(&mut self, _ticket: Ticket, _gathered: Gathered) {}

    fn lane_index(&self, unit: usize) -> Option<usize> {
        self.lanes().binary_search_by_key(&unit, |lane| lane.unit).ok()
    }

    fn lane_mut(&mut self, unit: usize) -> Option<&mut Lane> {
        let index = self.lane_index(unit)?;
        Some(&mut self.lanes_mut()[index])
    }
}
