use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use super::{
    Numbers, POISON, Transcript, flip_byte, index_of, payload, threads, transcript, write, write_index,
};
use crate::pool::simulated::{shuffled, simulate};
use crate::read::{Cut, Keep, OnError, Pipeline, ReadOptions, Shard, scan};
use crate::{Codec, frame};

fn read(paths: &[PathBuf], options: &ReadOptions, size: usize, keeps_payloads: bool) -> Transcript {
    let spec = Numbers { keeps_payloads }.cut(Cut::Batch { size, drop_remainder: false });
    let mut pipeline = Pipeline::streaming(
        paths.iter().map(Shard::local).collect(),
        options,
        Keep::Payloads,
        spec.clone(),
        None,
    )
    .unwrap();
    pipeline.set_spec(&spec);
    transcript(pipeline, |_| {})
}

/// Short, long and very long records, in several codecs, some of them damaged or poisoned.
fn mixed_shards(folder: &Path) -> Vec<PathBuf> {
    let kinds = [
        (Codec::None, 9000, 100),
        (Codec::Gzip, 4000, 900),
        (Codec::None, 0, 0),
        (Codec::Zstd, 300, 5000),
        (Codec::None, 60, 40_000),
        (Codec::Zlib, 5, 700_000),
        (Codec::None, 3000, 500),
        (Codec::Gzip, 3000, 1000),
    ];
    let shard = |(shard, (codec, count, len)): (u64, (Codec, u64, usize))| {
        let first = |record| if record % 2500 == 2499 { u64::from(POISON) << 56 } else { shard << 32 };
        let payloads = (0..count).map(|record| payload(first(record) + record, len + record as usize % 50));
        write(&folder.join(shard.to_string()), codec, payloads)
    };
    let paths: Vec<_> = (0..).zip(kinds).map(shard).collect();
    paths[6..].iter().for_each(|path| flip_byte(path, |len| len / 3 * 2));
    paths
}

#[test]
fn any_order_of_finishing_gives_what_one_thread_gives() {
    let folder = tempfile::tempdir().unwrap();
    let paths = mixed_shards(folder.path());
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let options = ReadOptions::new()
            .interleave(NonZeroUsize::new([1, 1, 2, 5][random.usize(..4)]).unwrap())
            .on_error([OnError::Raise, OnError::Skip][random.usize(..2)])
            .buffer_size(NonZeroUsize::new([0, 20_000, 100_000][random.usize(..3)]));
        let (size, keeps_payloads) = ([7, 300, 5000][random.usize(..3)], random.bool());
        let with =
            |count| read(&paths, &options.clone().threads(NonZeroUsize::new(count)), size, keeps_payloads);
        let (plain, count) = (with(1), [2, 3, 8, 64][random.usize(..4)]);
        assert!(plain.faults.len() >= 6 && plain.batches.concat().len() > 15_000);
        assert!(shuffled(seed, || with(count)) == plain, "seed {seed}");
    }
}

#[test]
fn without_an_order_each_file_keeps_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let paths = mixed_shards(folder.path());
    let by_file = |options: ReadOptions| {
        let mut numbers = read(&paths, &options, 100, true).batches.concat();
        numbers.sort_by_key(|number| number >> 32);
        numbers
    };
    let plain = by_file(threads(1));
    for seed in 0..8 {
        assert!(
            shuffled(seed, || by_file(threads(2 + seed as usize).ordered(false))) == plain,
            "seed {seed}"
        );
    }
}

#[test]
fn a_scan_of_many_files_reports_what_one_thread_reports() {
    let folder = tempfile::tempdir().unwrap();
    let paths = [mixed_shards(folder.path()).as_slice(); 3].concat();
    for (seed, on_error) in (0..).zip([OnError::Raise, OnError::Skip]) {
        let reports = |count| format!("{:?}", scan(&paths, &threads(count).on_error(on_error)).unwrap());
        assert_eq!(shuffled(seed, || reports(16)), reports(1));
    }
}

#[test]
fn a_batch_that_fills_the_budget_is_run_in_parts() {
    let folder = tempfile::tempdir().unwrap();
    let first = |record| if record == 12_345 { u64::from(POISON) << 56 } else { record };
    let paths = [write(
        &folder.path().join("a"),
        Codec::None,
        (0..22_000).map(|record| payload(first(record), 2000)),
    )];
    let plain = read(&paths, &threads(1), 10_000, true);
    assert_eq!(plain.batches.iter().map(Vec::len).collect::<Vec<_>>(), [10_000, 2345, 9654]);
    assert!(shuffled(0, || read(&paths, &threads(8), 10_000, true)) == plain);
}

#[test]
fn copies_come_in_order_whichever_threads_have_read_their_values() {
    let folder = tempfile::tempdir().unwrap();
    let shard = |shard: u64| {
        let payloads = (0..150).map(|record| payload((shard << 32) + record, 40_000));
        write(&folder.path().join(shard.to_string()), Codec::None, payloads)
    };
    let paths = [0, 1, 2].map(shard);
    for seed in 0..12 {
        let (count, width) = ([2, 3, 16][seed as usize % 3], [1, 3][seed as usize % 2]);
        let with = |count| read(&paths, &threads(count).interleave(width.try_into().unwrap()), 64, true);
        let plain = with(1);
        assert_eq!(plain.batches.concat().len(), 450);
        assert!(shuffled(seed, || with(count)) == plain, "seed {seed}");
    }
}

/// A stream of about 1.5 MB in each of several members, from another library.
fn foreign_members(path: &Path, codec: Codec, level: u32) {
    use std::io::Write;
    let mut file = Vec::new();
    for member in 0..4 {
        let mut frames = Vec::new();
        (0..[1500, 0, 10, 2500][member])
            .for_each(|record| frame::put_record(&mut frames, &payload(record, 1000)));
        let level = flate2::Compression::new(level);
        match codec {
            Codec::Gzip => flate2::write::GzEncoder::new(&mut file, level).write_all(&frames).unwrap(),
            _ => flate2::write::ZlibEncoder::new(&mut file, level).write_all(&frames).unwrap(),
        }
    }
    std::fs::write(path, file).unwrap();
    write_index(path);
}

/// How many tasks a scan takes on many cores.
fn tasks(path: &Path) -> u64 {
    let draw = Box::new(|| std::time::Duration::from_secs(1));
    simulate(Some(draw), || scan([path], &threads(16)).unwrap()).1.tasks.as_secs()
}

#[test]
fn segments_give_what_one_pass_gives_whatever_is_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let paths = [folder.path().join("a")];
    for (codec, level) in [(Codec::Gzip, 0), (Codec::Gzip, 6), (Codec::Zlib, 2)] {
        foreign_members(&paths[0], codec, level);
        let (shard, index) = (&paths[0], PathBuf::from(index_of(&paths[0])));
        // Opening, and at most three for each of the four segments. Inflating from the start would take more.
        assert!(tasks(shard) <= 13, "{codec} at level {level}");
        let intact = read(&paths, &threads(1), 64, true);
        assert!(intact.faults.is_empty() && shuffled(0, || read(&paths, &threads(8), 64, true)) == intact);
        for seed in 0..12 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (path, from_end) = ([shard, &index][seed as usize % 2], random.usize(1..1 << (seed + 6)));
            let place = |len: usize| if seed == 0 { len - 1 } else { len - 1 - from_end % len };
            flip_byte(path, place);
            let plain = read(&paths, &threads(1), 64, true);
            assert!(seed > 0 || plain.faults.len() == 1, "the stream's own trailer counts");
            assert!(shuffled(seed, || read(&paths, &threads(8), 64, true)) == plain, "{codec}, seed {seed}");
            flip_byte(path, place);
        }
    }
}
