use super::copies::CopyQueue;
use super::{Blank, Cut, JobSpec, Jobs};
use crate::error::Error;
use crate::framer::{Origin, Run};
use crate::memory::ThreadTag;
use crate::pool::InOrder;
use crate::read::piece::{Next, Piece};
use crate::read::records::Records;

impl Blank for Vec<u8> {
    fn fill(&mut self, value: &[u8]) {
        self.copy_from_slice(value);
    }
}

/// A run of frames of 100 bytes each.
fn records(count: usize) -> Piece {
    let bounds = (0..=count).map(|record| record * 100).collect();
    Piece::Records(Records::Run(Run::new(vec![0; count * 100].into(), bounds, Origin::default())))
}

/// The records in each job that is not dropped.
fn sizes(cut: Cut, first_limit: Option<usize>, pieces: impl IntoIterator<Item = Piece>) -> Vec<usize> {
    let (spec, mut pieces) = (JobSpec::<()> { cut, step: None }, pieces.into_iter());
    let mut jobs = Jobs::new(JobSpec::RAW, 1 << 20, 1);
    jobs.reset(Default::default(), spec, first_limit);
    jobs.fill(|_| pieces.next().map_or(Next::Finished, Next::Piece));
    let sizes = std::iter::from_fn(|| jobs.pop())
        .filter(|(job, _)| !job.is_dropped)
        .map(|(job, _)| job.records)
        .collect();
    assert!(jobs.is_finished());
    sizes
}

#[test]
fn batches_run_across_files() {
    let files = || [records(5), Piece::ShardEnd(0), records(6)];
    let batches = |drop_remainder| Cut::Batch { size: 4, drop_remainder };
    assert_eq!(sizes(batches(false), None, files()), [4, 4, 3]);
    assert_eq!(sizes(batches(true), None, files()), [4, 4]);
    assert_eq!(sizes(batches(false), Some(1), files()), [1, 4, 4, 2]);
    assert_eq!(sizes(Cut::Bytes(250), None, files()), [3, 3, 3, 2]);
    assert_eq!(sizes(Cut::Loose, None, files()), [5, 6]);
}

#[test]
fn a_marked_batch_that_an_error_cuts_short_is_dropped() {
    let pieces = [records(2), records(3), Piece::BatchEnd, records(1), Piece::Aborted(Error::invalid(""))];
    assert_eq!(sizes(Cut::Marked, None, pieces), [5]);
}

#[test]
fn a_thread_gets_the_copies_of_what_it_has_read_and_any_may_take_the_rest() {
    let [first, second, third] = [(); 3].map(|()| ThreadTag::unused());
    let value = |reader: ThreadTag| {
        let run = reader.run(|| Run::new(vec![0; 100].into(), vec![0, 100], Origin::default()));
        (run.excerpt(run.frame(0)).unwrap(), Box::new(vec![0_u8; 100]) as Box<dyn Blank>)
    };
    let mut queue = CopyQueue::default();
    queue.add(InOrder::<()>::default().ticket(), [first, second, first, second, second].map(value).into());
    assert!(third.run(|| queue.take_own()).is_none());
    assert!(queue.take_oldest_if(|_| false).is_none());
    let tasks = [second.run(|| queue.take_own()), third.run(|| queue.take_oldest_if(|_| true))];
    let places = tasks.map(|task| task.unwrap().1.run().iter().map(|copy| copy.place).collect::<Vec<_>>());
    assert_eq!(places, [vec![1, 3, 4], vec![0, 2]]);
    assert!(queue.take_oldest_if(|_| true).is_none());
}
