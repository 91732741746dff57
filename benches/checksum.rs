//! Each way to compute CRC-32C, from a length field to an image. `MaskedCrc` should match the best.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_main};
use tfrecord_rs::MaskedCrc;

type Checksum = fn(&[u8]) -> u32;

fn mask(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}

/// Checksums a cached buffer as consecutive records, as a reader does.
fn sum(data: &[u8], len: usize, checksum: impl Fn(&[u8]) -> u32) -> u32 {
    data.chunks_exact(len).fold(0, |sum, record| sum ^ checksum(record))
}

fn checksums() {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("checksum");
    let data: Vec<u8> = (0..256u32 << 10).map(|i| i.wrapping_mul(2_654_435_761).to_be_bytes()[0]).collect();
    let libraries: [(&str, Checksum); 2] = [
        ("crc32c", |data| mask(crc32c::crc32c(data))),
        ("crc-fast", |data| mask(crc_fast::crc32_iscsi(data))),
    ];
    for len in [8, 100, 250, 500, 750, 1000, 2000, 4000, 16_000, 110_000] {
        let ours = |data: &[u8]| sum(data, len, |record| MaskedCrc::of(record).get());
        group.throughput(Throughput::Bytes((data.len() / len * len) as u64));
        group.bench_function(BenchmarkId::new("MaskedCrc", len), |b| b.iter(|| ours(black_box(&data))));
        for (name, checksum) in libraries {
            assert_eq!(sum(&data, len, checksum), ours(&data));
            group.bench_function(BenchmarkId::new(name, len), |b| {
                b.iter(|| sum(black_box(&data), len, checksum))
            });
        }
    }
}

criterion_main!(checksums);
