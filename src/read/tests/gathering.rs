use std::path::{Path, PathBuf};

use super::{Numbers, Transcript, flip_byte, gathering, payload, threads, transcript, write};
use crate::Codec;
use crate::pool::simulated::shuffled;
use crate::shuffle::Shuffle;

const RECORDS: u64 = 3 * 1500;

/// Three shards whose records are numbered through. In the second, the last few are far larger than the rest.
fn shards(folder: &Path, codecs: [Codec; 3]) -> Vec<PathBuf> {
    let len = |record| if (2960..3000).contains(&record) { 200_000 } else { 1000 };
    let shard = |(shard, codec): (u64, Codec)| {
        let records = (shard * 1500..).take(1500).map(|record| payload(record, len(record)));
        write(&folder.join(format!("{shard}.{codec}")), codec, records)
    };
    (0..).zip(codecs).map(shard).collect()
}

fn compare(paths: &[PathBuf], seed: u64) -> (Transcript, Vec<u64>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let selection: Vec<_> = match seed / 3 % 2 {
        0 => (0..RECORDS).collect(),
        _ => (0..2000).map(|_| random.u64(..RECORDS)).collect(),
    };
    let shuffle = [Shuffle::None, Shuffle::Full, Shuffle::Blocks][seed as usize % 3];
    let epoch = (shuffle, [1 << 20, 4 << 20, 64 << 20][random.usize(..3)], [50, 700][random.usize(..2)]);
    let step = Numbers { keeps_payloads: random.bool() };
    let with = |count| transcript(gathering(paths, Some(&selection), epoch, &threads(count), step), |_| {});
    let plain = with(1);
    assert!(shuffled(seed, || with([2, 8, 64][random.usize(..3)])) == plain, "seed {seed}");
    (plain, selection)
}

#[test]
fn any_order_of_finishing_gives_each_record_once_and_as_one_thread_does() {
    let folder = tempfile::tempdir().unwrap();
    for codecs in [[Codec::None; 3], [Codec::Zstd, Codec::Gzip, Codec::None]] {
        let paths = shards(folder.path(), codecs);
        for seed in 0..18 {
            let (plain, mut selection) = compare(&paths, seed);
            let mut numbers = plain.batches.concat();
            numbers.sort_unstable();
            selection.sort_unstable();
            assert!(plain.faults.is_empty() && numbers == selection, "seed {seed}");
        }
    }
}

#[test]
fn of_several_faults_the_same_one_is_met_after_the_same_batches() {
    let folder = tempfile::tempdir().unwrap();
    let paths = shards(folder.path(), [Codec::None, Codec::None, Codec::Gzip]);
    paths.iter().for_each(|path| flip_byte(path, |len| len / 5 * 4));
    for seed in [0, 1, 2, 6, 7, 8, 12, 13, 14, 20, 26, 32] {
        assert_eq!(compare(&paths, seed).0.faults.len(), 1, "seed {seed}");
    }
}
