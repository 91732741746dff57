//! However the tasks finish, and whether records come encoded or one by one, the files are the same.

use std::io;

use super::engine::{Engine, Sharding};
use super::plan::{Encode, Sink};
use crate::codec::{Codec, Container, Encoding};
use crate::frame;
use crate::pool::simulated::shuffled;

impl Sink for Vec<u8> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.extend(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes groups of records, each of which may go through jobs of `job_len` records.
fn files(
    codec: Codec,
    sharding: Sharding,
    threads: usize,
    mut job_len: impl FnMut() -> usize,
) -> Vec<Vec<u8>> {
    let encoding = Encoding::new(codec, codec.has_seek_points().then_some(1)).unwrap();
    let open = move |_| (Vec::new(), Container::new(encoding), None);
    let (mut engine, mut random) =
        (Engine::new(encoding, sharding, threads, Box::new(open)), fastrand::Rng::with_seed(0));
    for (count, longest) in [(3000, 900), (5, 10), (4, 400_000), (2000, 900), (1, 10), (700, 3000)] {
        let records: Vec<_> = (0..count).map(|_| vec![random.u8(..); random.usize(..longest)]).collect();
        let job = |records: &[Vec<u8>]| {
            let records = records.to_vec();
            Box::new(move |out: &mut Vec<u8>| {
                records.iter().for_each(|record| frame::put_record(out, record));
                Ok(())
            }) as Encode
        };
        match job_len() {
            0 => records.iter().try_for_each(|record| engine.write(record)),
            len => engine.write_encoded(records.chunks(len).map(job)),
        }
        .unwrap();
    }
    engine.close().unwrap()
}

#[test]
fn any_order_of_finishing_gives_the_same_files() {
    let filled = |max_records, max_bytes| Sharding::Filled { max_records, max_bytes };
    for sharding in [
        Sharding::Dealt(1),
        Sharding::Dealt(3),
        Sharding::Dealt(200),
        filled(1234, u64::MAX),
        filled(u64::MAX, 300_000),
    ] {
        for codec in [Codec::None, Codec::Gzip] {
            let plain = files(codec, sharding, 1, || 0);
            for seed in 0..4 {
                let mut random = fastrand::Rng::with_seed(seed);
                let job_len = || [0, 2, 100, 1000][random.usize(..4)];
                assert!(
                    shuffled(seed, || files(codec, sharding, 2 << seed, job_len)) == plain,
                    "{codec}, seed {seed}"
                );
            }
        }
    }
}
