//! The value index. Steps that are cut through it must be those of the whole records, and an index that
//! lies must give an error or some samples, but never a panic.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use tempfile::TempDir;
use tfrecord_rs::Writer;
use tfrecord_rs::example::{Example, Feature};
use tfrecord_rs::fuzzing::{Form, cut_steps, decode, index_values};

const PAGE: usize = 1024;
/// Where the summary's frame starts.
const SUMMARY: usize = 12;

#[derive(Arbitrary, Debug)]
struct Input {
    records: Vec<Record>,
    dtype: u8,
    is_list: bool,
    offsets: (i16, Vec<i16>),
    /// Places in the index, and what to put there.
    edits: Vec<(u16, u8)>,
    /// Whether the index's checksums are made to fit its edits.
    is_sealed: bool,
}

#[derive(Arbitrary, Debug)]
struct Record {
    /// Each gives a value, and its size if it is a string.
    values: Vec<(i64, u8)>,
    repeats: u8,
    /// Enough of it makes the record one that is read by its blocks.
    padding: u16,
    /// Any wire bytes. They may add to the feature, replace it, or be malformed.
    tail: Vec<u8>,
}

impl Record {
    fn encode(&self, dtype: &str, is_list: bool) -> Vec<u8> {
        let values = self.values[..self.values.len().min(16)].repeat(usize::from(self.repeats) + 1);
        let feature = |values: &[(i64, u8)]| match dtype {
            "int64" => Feature::Int64(values.iter().map(|(value, bits)| value >> (bits % 64)).collect()),
            "float32" => Feature::Float(values.iter().map(|(value, _)| *value as f32).collect()),
            _ => {
                let len = |size: u8| if size == u8::MAX { 3000 } else { usize::from(size % 16) };
                Feature::Bytes(values.iter().map(|(value, size)| vec![*value as u8; len(*size)]).collect())
            }
        };
        let mut example = Example::default();
        example.features.insert("A".into(), Feature::Bytes(vec![vec![7; self.padding.into()]]));
        if is_list {
            example.feature_lists.insert("a".into(), values.chunks(2).map(feature).collect());
        } else {
            example.features.insert("a".into(), feature(&values));
        }
        [example.encode(), self.tail.clone()].concat()
    }
}

fn masked_crc(bytes: &[u8]) -> u32 {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

fn seal(index: &mut [u8], summary_len: usize) {
    let (summary, rest) = index[SUMMARY + 12..].split_at_mut(summary_len);
    let (footer, pages) = rest.split_at_mut(4);
    footer.copy_from_slice(&masked_crc(summary).to_le_bytes());
    for (number, page) in (0..).zip(pages.chunks_mut(PAGE)) {
        let (content, checksum) = page.split_last_chunk_mut().unwrap();
        *checksum = (masked_crc(content) ^ number).to_le_bytes();
    }
}

/// Each step's values, or `None` if the record cannot be decoded so.
fn steps_of(record: &[u8], dtype: &str, is_list: bool) -> Option<Vec<Vec<Vec<u8>>>> {
    let form = if is_list { Form::FeatureList } else { Form::VarLen };
    let (mut cells, _) = decode(record, &[("a", dtype, form)]).ok()?.remove(0);
    Some(if is_list { cells } else { cells.remove(0).into_iter().map(|value| vec![value]).collect() })
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    let (dtype, is_list) = (["int64", "float32", "bytes"][usize::from(input.dtype % 3)], input.is_list);
    let records: Vec<_> = input.records.iter().take(3).map(|record| record.encode(dtype, is_list)).collect();
    let (mut writer, mut listing, mut size) = (Writer::new(Vec::new()), String::new(), 0);
    for record in &records {
        writer.write(record).unwrap();
        listing += &format!("{size} {}\n", record.len() + 16);
        size += record.len() as u64 + 16;
    }
    let Ok(built) = index_values(&records, size) else {
        return assert!(records.iter().any(|record| Example::decode(record).is_err()));
    };
    let mut index = built.clone();
    input.edits.iter().for_each(|(place, byte)| index[usize::from(*place) % built.len()] = *byte);
    if input.is_sealed {
        seal(&mut index, u16::from_le_bytes([built[SUMMARY], built[SUMMARY + 1]]).into());
    }
    let paths = ["shard", "index", "values"].map(|name| FOLDER.path().join(name));
    for (path, bytes) in paths.iter().zip([&writer.into_inner(), listing.as_bytes(), &index]) {
        std::fs::write(path, bytes).unwrap();
    }

    let offsets: Vec<i64> = [input.offsets.0].iter().chain(&input.offsets.1).take(4).map(|offset| (*offset).into()).collect();
    let cut = cut_steps(paths.each_ref().map(|path| &**path), dtype, is_list, (&offsets, 1 + size as usize / 8000));
    let whole: Option<Vec<_>> = records.iter().map(|record| steps_of(record, dtype, is_list)).collect();
    let Some(whole) = whole.filter(|_| index == built || !input.is_sealed) else { return };
    let Ok(samples) = cut else { return assert_ne!(index, built, "{cut:?}") };
    let places: Vec<_> = whole.iter().flat_map(|steps| (0..steps.len() as i64).map(move |step| (steps, step))).collect();
    assert_eq!(samples.len(), places.len().div_ceil(1 + size as usize / 8000));
    for (number, sample) in samples {
        let (steps, step) = places[number as usize];
        let at = |offset: &i64| steps[(step + offset).clamp(0, steps.len() as i64 - 1) as usize].clone();
        assert_eq!(steps_of(&sample, dtype, is_list), Some(offsets.iter().map(at).collect()));
    }
});
