//! Both index formats. What is accepted must be what was listed, and must fit the shard it describes.
#![no_main]

use std::ops::Range;
use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use prost::encoding::encode_varint;
use tempfile::NamedTempFile;
use tfrecord_rs::Writer;

const OVERHEAD: u64 = 16;
/// Each codec, with a bound on how far it can expand that is looser than the reader's own.
const CODECS: [(&str, u64); 4] = [("none", 1), ("gzip", 2000), ("zlib", 2000), ("zstd", 1 << 20)];

/// Random bytes would not get past the checksums, so the sections are framed after they are chosen.
#[derive(Arbitrary, Debug)]
enum Input {
    Bytes(Vec<u8>),
    Text { sizes: Vec<Number>, tail: Vec<u8> },
    Native(Native),
}

#[derive(Arbitrary, Debug)]
struct Native {
    codec: u8,
    lengths: Vec<Number>,
    /// Each of these replaces the value that is true.
    size: Option<Number>,
    count: Option<Number>,
    bytes: Option<Number>,
    tags: Option<Vec<u8>>,
    /// Two offsets, a byte, a number of bits, and a window.
    points: Vec<([Number; 4], Vec<u8>)>,
    cut: Option<u16>,
}

/// Of any magnitude, where a random `u64` is nearly always huge.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Number(u16, u8);

impl Number {
    fn get(self) -> u64 {
        u64::from(self.0).rotate_left(self.1.into())
    }
}

/// Where frames of these sizes lie, unless that is past the end of any file.
fn extents(sizes: impl Iterator<Item = u128>) -> Option<Vec<Range<u64>>> {
    let mut end = 0;
    let mut next = |size| {
        let start = end;
        end = u64::try_from(u128::from(start) + size).ok()?;
        Some(start..end)
    };
    sizes.map(&mut next).collect()
}

fn open(data: &[u8]) -> Option<Vec<Range<u64>>> {
    static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
    std::fs::write(FILE.path(), data).unwrap();
    tfrecord_rs::fuzzing::open_index(FILE.path()).ok()
}

fn check_text(sizes: &[Number], tail: &[u8]) {
    let Some(listed) = extents(sizes.iter().map(|size| size.get().into())) else { return };
    let text: String = listed.iter().map(|at| format!("{} {}\n", at.start, at.end - at.start)).collect();
    let is_sound = sizes.iter().all(|size| size.get() >= OVERHEAD);
    assert_eq!(open(text.as_bytes()), is_sound.then(|| listed.clone()));
    if let Some(found) = open(&[text.as_bytes(), tail].concat()) {
        assert!(found.starts_with(&listed));
    }
}

fn check_native(index: &Native) {
    let (codec, expansion) = CODECS[usize::from(index.codec) % CODECS.len()];
    let listed = extents(index.lengths.iter().map(|length| u128::from(length.get()) + u128::from(OVERHEAD)));
    let end = listed.iter().flatten().last().map_or(0, |last| last.end);
    let count = index.lengths.len() as u64;
    let claim = |number: Option<Number>, truth| number.map_or(truth, Number::get);
    let summary = [claim(index.size, end), 0, 0, claim(index.count, count), claim(index.bytes, end)];

    let (mut lengths, mut points) = (Vec::new(), Vec::new());
    index.lengths.iter().for_each(|length| encode_varint(length.get(), &mut lengths));
    for (numbers, window) in &index.points {
        numbers.iter().for_each(|number| encode_varint(number.get(), &mut points));
        encode_varint(window.len() as u64, &mut points);
    }
    let tags = index.tags.clone().unwrap_or(vec![0; index.lengths.len() * 2]);
    let head = [summary.map(u64::to_le_bytes).as_flattened(), codec.as_bytes()].concat();
    let mut writer = Writer::new(b"TFRINDEX\x01\0\0\0".to_vec());
    for section in [&head, &lengths, &tags, &points].into_iter().chain(index.points.iter().map(|at| &at.1)) {
        writer.write(section).unwrap();
    }
    let file = writer.into_inner();
    let kept = index.cut.map_or(file.len(), |cut| usize::from(cut).clamp(1, file.len()));

    let is_true = kept == file.len() && summary[3..] == [count, end] && tags.len() as u64 == count * 2;
    match open(&file[..kept]) {
        Some(found) => {
            assert!(is_true && end <= summary[0].saturating_mul(expansion));
            assert!(index.points.iter().all(|(at, _)| at[0].get() <= end && at[1].get() <= summary[0]));
            assert_eq!(Some(found), listed);
        }
        None => assert!(!is_true || listed.is_none() || summary[0] != end || !index.points.is_empty()),
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| match input {
    Input::Bytes(bytes) => drop(open(&bytes)),
    Input::Text { sizes, tail } => check_text(&sizes, &tail),
    Input::Native(index) => check_native(&index),
});
