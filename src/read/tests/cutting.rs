use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{Numbers, Transcript, catalog_of, epoch_of, flip_byte, threads, transcript, write};
use crate::Codec;
use crate::example::{self, Example, Kind};
use crate::index::Identity;
use crate::index::values::{ValueDraft, ValueIndex};
use crate::pool::simulated::shuffled;
use crate::read::{Cut, Cutter, Gathering, Keep, Pipeline, Poll, Scan, Shard, sweep};
use crate::sample::{Axis, Feature, Offsets, Steps};
use crate::shuffle::{Shuffle, Stretches};

/// The steps of each record of a shard. The long ones are read by their blocks, and the others whole.
const LENGTHS: [u64; 6] = [3, 0, 700, 40, 1, 300];
const STEP_BYTES: usize = 256;

/// The steps of three shards, each of which ends with its number.
fn cutter(folder: &Path, codecs: [Codec; 3], is_damaged: bool) -> Arc<Cutter> {
    let (mut ends, mut paths, mut indexes) = (Vec::new(), Vec::new(), Vec::new());
    for (shard, codec) in codecs.into_iter().enumerate() {
        let records = LENGTHS.map(|steps| {
            let first = ends.last().copied().unwrap_or(0);
            ends.push(first + steps);
            let bytes = (first..first + steps).flat_map(|step| step.to_be_bytes().repeat(STEP_BYTES / 8));
            let features = [("run".to_owned(), example::Feature::Bytes(vec![bytes.collect()]))].into();
            Example { features, ..Example::default() }.encode()
        });
        let path = write(&folder.join(format!("{shard}.{codec}")), codec, records.clone());
        let identity = Identity { size: path.metadata().unwrap().len(), ..Identity::default() };
        let mut draft = ValueDraft::default();
        draft.join(ValueDraft::of(records.iter().map(Vec::as_slice)).unwrap()).unwrap();
        std::fs::write(path.with_extension("tfrvalues"), draft.into_file(codec, identity).unwrap()).unwrap();
        indexes.push(Some(Arc::new(ValueIndex::open(&path.with_extension("tfrvalues")).unwrap())));
        if is_damaged {
            flip_byte(&path, |len| len / 2);
        }
        paths.push(path);
    }
    let width = STEP_BYTES as u64;
    let axis =
        Axis { kind: Kind::Bytes, is_raw: true, steps: None, width, is_open: false, is_optional: false };
    let steps = Steps {
        features: vec![Feature { name: "run".into(), key: "run".into(), is_list: false, axis: Some(axis) }],
        offsets: vec![Offsets::Many(vec![-20, 1, 0])],
        records: Arc::new((0..ends.len() as u64).into()),
        ends,
        trim: (0, 0),
        margins: (0, 0),
        place_key: None,
    };
    Arc::new(Cutter::new(catalog_of(&paths), Arc::new(steps), indexes))
}

fn compare(cutter: &Arc<Cutter>, seed: u64) -> Transcript {
    let mut random = fastrand::Rng::with_seed(seed);
    let shuffle = [Shuffle::None, Shuffle::Full, Shuffle::Blocks][seed as usize % 3];
    let (window_bytes, batch_size) = ([100_000, 64 << 20][random.usize(..2)], [50, 700][random.usize(..2)]);
    let samples = Arc::new(Stretches::from(0..cutter.recipe.len()));
    let outlines = cutter.outlines(&samples, window_bytes).unwrap();
    let with = |count| {
        let assignment = epoch_of((shuffle, window_bytes, batch_size)).assignment(&samples, &outlines);
        let gathering = Gathering {
            catalog: Arc::clone(&cutter.catalog),
            assignment: Arc::new(assignment.unwrap()),
            cutter: Some(Arc::clone(cutter)),
            shards: &[0, 1, 2],
            window_bytes,
            draw_seed: None,
        };
        let step = Numbers { keeps_payloads: true }.cut(Cut::Marked);
        transcript(Pipeline::gathering(gathering, &threads(count), step), |_| {})
    };
    let plain = with(1);
    assert!(shuffled(seed, || with([2, 8, 64][random.usize(..3)])) == plain, "seed {seed}");
    plain
}

#[test]
fn any_order_of_finishing_gives_each_step_once_and_as_one_thread_does() {
    let folder = tempfile::tempdir().unwrap();
    for codecs in [[Codec::None; 3], [Codec::Zstd, Codec::Gzip, Codec::None]] {
        let cutter = cutter(folder.path(), codecs, false);
        for seed in 0..12 {
            let plain = compare(&cutter, seed);
            let mut numbers = plain.batches.concat();
            numbers.sort_unstable();
            assert!(plain.faults.is_empty() && numbers.into_iter().eq(0..cutter.recipe.len()), "seed {seed}");
        }
    }
}

#[test]
fn of_several_damaged_steps_the_same_one_is_met_after_the_same_batches() {
    let folder = tempfile::tempdir().unwrap();
    let cutter = cutter(folder.path(), [Codec::None; 3], true);
    for seed in 0..12 {
        assert_eq!(compare(&cutter, seed).faults.len(), 1, "seed {seed}");
    }
}

#[test]
fn any_order_of_finishing_gives_each_shard_the_value_index_of_its_own_records() {
    let (folder, mut paths, mut expected) = (tempfile::tempdir().unwrap(), Vec::new(), Vec::new());
    let file_of = |draft: ValueDraft| draft.into_file(Codec::None, Identity::default()).unwrap();
    for shard in 0..6 {
        let record = |number: usize| {
            let features = [("a".to_owned(), example::Feature::Int64(vec![7; (number + shard) % 50]))].into();
            Example { features, ..Example::default() }.encode()
        };
        let (records, mut draft): (Vec<_>, _) = ((0..3000).map(record).collect(), ValueDraft::default());
        draft.join(ValueDraft::of(records.iter().map(Vec::as_slice)).unwrap()).unwrap();
        expected.push(file_of(draft));
        paths.push(write(&folder.path().join(shard.to_string()), Codec::None, records));
    }
    for seed in 0..20 {
        let drafts = shuffled(seed, || {
            let options = threads([2, 8][seed as usize % 2]).buffer_size(NonZeroUsize::new(16 << 10));
            let shards = paths.iter().map(Shard::local).collect();
            let (mut pipeline, mut scan) = Scan::start(shards, &options, Keep::ValueIndex).unwrap();
            while !matches!(sweep(&mut pipeline, &mut scan, Duration::MAX).unwrap(), Poll::End) {}
            scan.finish(&pipeline).1
        });
        assert!(drafts.into_iter().map(|draft| file_of(draft.values)).eq(expected.clone()), "seed {seed}");
    }
}
