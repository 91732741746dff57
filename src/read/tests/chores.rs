use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Numbers, Output, POISON, payload, payloads, threads, transcript, write};
use crate::Codec;
use crate::framer::Run;
use crate::pool::simulated::shuffled;
use crate::read::batch::{Chores, Cut, JobSpec, Step, Stepped};
use crate::read::{Keep, Pipeline, Shard};

/// The step that leaves finding each record's number to a chore of its own.
struct Deferring;

pub(super) struct Lookups {
    runs: Vec<Run>,
    found: Vec<AtomicU64>,
}

impl Step<Output> for Deferring {
    fn run(&self, runs: Vec<Run>) -> Stepped<Output> {
        let singles = runs.iter().flat_map(|run| (0..run.len()).map(|index| run.slice(index..index + 1)));
        let found = payloads(&runs).map(|_| AtomicU64::new(u64::MAX)).collect();
        let lookups = Some(Arc::new(Lookups { runs: singles.collect(), found }));
        Ok(Output { lookups, ..Output::default() })
    }

    fn chores(&self, output: &Output) -> Option<Arc<dyn Chores>> {
        output.lookups.clone().map(|lookups| lookups as _)
    }

    fn after_chores(&self, output: Output) -> Stepped<Output> {
        let lookups = output.lookups.and_then(Arc::into_inner).expect("every chore has been dropped");
        Ok(Output {
            numbers: lookups.found.into_iter().map(AtomicU64::into_inner).collect(),
            ..Output::default()
        })
    }
}

impl Chores for Lookups {
    fn count(&self) -> usize {
        self.runs.len()
    }

    fn run(&self, number: usize) -> Stepped<()> {
        let output = Numbers { keeps_payloads: false }.run(vec![self.runs[number].clone()]);
        let found = output.map_err(|(_, error)| (number, error))?.numbers[0];
        assert_eq!(self.found[number].swap(found, Ordering::Relaxed), u64::MAX, "a chore runs once");
        Ok(())
    }
}

#[test]
fn chores_in_any_order_give_the_batches_and_errors_of_a_plain_step() {
    let folder = tempfile::tempdir().unwrap();
    let is_poisoned = |record| [0, 70, 71, 90, 599].contains(&record);
    let first = |record| if is_poisoned(record) { u64::from(POISON) << 56 } else { record };
    let path =
        write(&folder.path().join("a"), Codec::None, (0..600).map(|record| payload(first(record), 3000)));
    let read = |spec: JobSpec<Output>, count| {
        let shards = vec![Shard::local(&path)];
        let mut pipeline =
            Pipeline::streaming(shards, &threads(count), Keep::Payloads, spec.clone(), None).unwrap();
        pipeline.set_spec(&spec);
        transcript(pipeline, |_| {})
    };
    for seed in 0..24 {
        let cut = Cut::Batch { size: [1, 50, 1000][seed as usize % 3], drop_remainder: false };
        let plain = read(Numbers { keeps_payloads: false }.cut(cut), 1);
        assert_eq!((plain.faults.len(), plain.batches.concat().len()), (5, 595));
        let (spec, count) =
            (JobSpec { cut, step: Some(Arc::new(Deferring)) }, [1, 2, 8, 64][seed as usize % 4]);
        assert_eq!(shuffled(seed, || read(spec, count)), plain, "seed {seed}");
    }
}
