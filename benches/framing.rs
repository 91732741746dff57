//! Framing in memory on one thread, with both checksums, for tiny, tabular and image-sized records.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_main};
use tfrecord_rs::{Reader, frame};

fn put(file: &mut Vec<u8>, payload: &[u8], count: usize) {
    file.clear();
    (0..count).for_each(|_| frame::put_record(file, black_box(payload)));
}

fn get(mut file: &[u8]) -> usize {
    let mut count = 0;
    while !file.is_empty() {
        let length = frame::get_header(&mut file).unwrap();
        black_box(frame::get_payload(&mut file, length).unwrap());
        count += 1;
    }
    count
}

fn read(file: &[u8]) -> usize {
    let mut reader = Reader::new(file);
    std::iter::from_fn(|| reader.next_record().unwrap().map(<[u8]>::len)).count()
}

fn framing() {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("framing");
    for len in [100, 750, 110_000] {
        let (payload, count) = (vec![7; len], (4 << 20) / len);
        let mut file = Vec::new();
        put(&mut file, &payload, count);
        group.throughput(Throughput::ElementsAndBytes { elements: count as u64, bytes: file.len() as u64 });
        group.bench_function(BenchmarkId::new("put", len), |b| b.iter(|| put(&mut file, &payload, count)));
        group.bench_function(BenchmarkId::new("get", len), |b| b.iter(|| assert_eq!(get(&file), count)));
        group.bench_function(BenchmarkId::new("Reader", len), |b| b.iter(|| assert_eq!(read(&file), count)));
    }
}

criterion_main!(framing);
