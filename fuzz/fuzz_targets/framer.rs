//! Frames, nested frames and damage, against a plain reader. Salvage must account for every byte.
#![no_main]

use std::num::NonZeroUsize;

use tfrecord_rs::{OnError, ReadOptions, Reader};

fn checksum(data: &[u8]) -> [u8; 4] {
    crc32c::crc32c(data).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

fn header(length: usize) -> Vec<u8> {
    let length = (length as u64).to_le_bytes();
    [&length[..], &checksum(&length)].concat()
}

fn frame(payload: &[u8]) -> Vec<u8> {
    [&header(payload.len()), payload, &checksum(payload)].concat()
}

fn plain_record(file: &[u8]) -> Option<&[u8]> {
    let length = usize::try_from(u64::from_le_bytes(*file.first_chunk()?)).ok()?;
    let payload = file.get(12..)?.get(..length)?;
    file.starts_with(&frame(payload)).then_some(payload)
}

/// The fuzzer cannot find checksums by itself, so its bytes are a recipe.
fn build(mut recipe: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    while let [action, size, rest @ ..] = recipe {
        let size = usize::from(*size);
        let (data, later) = rest.split_at(if action % 8 < 2 { (size % 32).min(rest.len()) } else { 0 });
        let back = file.len().saturating_sub(size);
        match action % 8 {
            0 => file.extend(frame(data)),
            1 => file.extend(data),
            2 => file.extend(header(size << (action / 8 % 2 * 24))),
            3 => file.truncate(back),
            4 => file.iter_mut().skip(back).take(1).for_each(|byte| *byte ^= 1 << (action / 32)),
            5 => file.iter_mut().skip(back).take(usize::from(action / 8)).for_each(|byte| *byte = 0),
            _ => {
                let nested = file.split_off(back);
                file.extend(frame(&nested));
            }
        }
        recipe = later;
    }
    file
}

fn read(file: &[u8], on_error: OnError, buffer_size: usize) -> (Vec<Vec<u8>>, Vec<(u64, u64, bool)>, Option<u64>) {
    let options = ReadOptions::new().compression(Some(tfrecord_rs::Codec::None)).on_error(on_error);
    let mut reader = Reader::with_options(file, &options.buffer_size(NonZeroUsize::new(buffer_size)));
    let mut stop = None;
    let records = reader.by_ref().map_while(|item| item.map_err(|error| stop = error.offset()).ok()).collect();
    let damage = reader.damage().map(|damage| (damage.error.offset().unwrap(), damage.length.unwrap(), damage.guessed));
    (records, damage.collect(), stop)
}

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let file = build(input.1);
    for on_error in [OnError::Raise, OnError::Skip] {
        let found = read(&file, on_error, 1 << 14);
        assert_eq!(found, read(&file, on_error, usize::from(input.0) + 1));
        let (records, damage, stop) = found;
        let (mut records, mut damage, mut at) = (records.iter(), damage.iter().peekable(), 0);
        while at < file.len() && stop != Some(at as u64) {
            match plain_record(&file[at..]) {
                Some(payload) => {
                    assert_eq!(records.next().unwrap(), payload);
                    at += payload.len() + 16;
                }
                None => {
                    let (offset, length, _) = damage.next().unwrap();
                    assert!(*offset == at as u64 && *length > 0);
                    at += *length as usize;
                }
            }
        }
        assert!(records.next().is_none() && damage.peek().is_none());
        assert!(at == file.len() || plain_record(&file[at..]).is_none());
    }
});
