use std::path::PathBuf;

use super::{Numbers, Output, gathering, payload, threads, transcript, write};
use crate::Codec;
use crate::pool::simulated::shuffled;
use crate::read::{Cut, JobSpec, Keep, Pipeline, ReadOptions, Shard};
use crate::shuffle::Shuffle;

const WINDOW: u64 = 16 << 20;

/// Reads with a caller who now and then stays away until the threads have done all that they may.
fn assert_within(
    count: usize,
    beyond: u64,
    records: usize,
    start: impl FnOnce(ReadOptions) -> Pipeline<Output>,
) {
    let mut polls = 0;
    let pause = |pipeline: &Pipeline<Output>| {
        polls += 1;
        (0..if polls % 16 == 3 { 300 } else { 0 }).for_each(|_| _ = pipeline.progress());
    };
    let read = || {
        assert_eq!(shuffled(7, || transcript(start(threads(count)), pause)).batches.concat().len(), records)
    };
    let peak = allocation_counter::measure(read).bytes_max;
    // The bound in the manual, less what Python and NumPy take.
    let most = (128 - 36 + 4 * count.saturating_sub(8) as u64) * 1_000_000 + beyond;
    assert!(peak <= most, "{count} threads took {} MiB, of {}", peak >> 20, most >> 20);
}

fn stream(paths: &[PathBuf], options: &ReadOptions, size: usize, keeps_payloads: bool) -> Pipeline<Output> {
    let shards = paths.iter().map(Shard::local).collect();
    let mut pipeline = Pipeline::streaming(shards, options, Keep::Payloads, JobSpec::RAW, None).unwrap();
    pipeline.set_spec(&Numbers { keeps_payloads }.cut(Cut::Batch { size, drop_remainder: false }));
    pipeline
}

#[test]
fn streams_keep_to_the_budget() {
    let folder = tempfile::tempdir().unwrap();
    for (codec, len) in [(Codec::None, 100_000), (Codec::Gzip, 5000), (Codec::Snappy, 5000)] {
        let records = 8_000_000 / len;
        let paths = vec![write(&folder.path().join(codec.name()), codec, vec![payload(1, len); records]); 40];
        for (count, ordered) in [(2, true), (8, true), (8, false), (32, true), (32, false)] {
            assert_within(count, 0, 40 * records, |options| {
                stream(&paths, &options.ordered(ordered), 64, true)
            });
        }
    }
}

#[test]
fn a_batch_holds_only_what_its_step_looks_at() {
    let folder = tempfile::tempdir().unwrap();
    let paths = vec![write(&folder.path().join("a"), Codec::None, vec![payload(1, 2 << 20); 4]); 40];
    assert_within(2, 0, 160, |options| stream(&paths, &options, 1024, false));
    for shuffle in [Shuffle::Full, Shuffle::Blocks] {
        let step = Numbers { keeps_payloads: false };
        assert_within(2, 0, 160, |options| gathering(&paths, None, (shuffle, 1 << 30, 1024), &options, step));
    }
}

#[test]
fn gathering_keeps_to_the_budget_however_sizes_vary() {
    let folder = tempfile::tempdir().unwrap();
    let records =
        std::iter::repeat_n(payload(1, 100), 20_000).chain(std::iter::repeat_n(payload(1, 1 << 20), 200));
    let paths = [write(&folder.path().join("a"), Codec::None, records)];
    for (shuffle, count) in
        [(Shuffle::None, 8), (Shuffle::Full, 32), (Shuffle::Blocks, 2), (Shuffle::Blocks, 32)]
    {
        let step = Numbers { keeps_payloads: true };
        assert_within(count, 2 * WINDOW, 20_200, |options| {
            gathering(&paths, None, (shuffle, WINDOW, 8), &options, step)
        });
    }
}
