//! Detection and every decoder, on raw bytes and on whole files with some bytes changed.
#![no_main]

use std::num::NonZeroUsize;

use tfrecord_rs::{Codec, ParallelWriter, ReadOptions, Reader, WriteOptions};

/// Files of the codecs that we do not write, each holding the record `hello`.
const READ_ONLY: [&[u8]; 3] = [
    b"\x00\x00\x00\x15\x00\x00\x00\x14\x15\x04\x05\x00\x09\x01\x30\xea\xb2\x04\x3e\x68\x65\x6c\x6c\x6f\
      \xbb\x1f\x1c\x19",
    b"\x42\x5a\x68\x31\x31\x41\x59\x26\x53\x59\x4e\x0f\xb8\xfd\x00\x00\x03\x69\x09\x4e\x00\x00\x24\x80\
      \x01\x02\x44\x90\x08\x00\x10\x20\x00\x21\xa1\x1a\x1a\x7a\x4f\x50\xa6\x00\x03\x0e\x05\xce\xb7\xee\
      \x1e\x9b\x09\x2f\x8b\xb9\x22\x9c\x28\x48\x27\x07\xdc\x7e\x80",
    b"\xfd\x37\x7a\x58\x5a\x00\x00\x04\xe6\xd6\xb4\x46\x02\x00\x21\x01\x0c\x00\x00\x00\x8f\x98\x41\x9c\
      \x01\x00\x14\x05\x00\x00\x00\x00\x00\x00\x00\xea\xb2\x04\x3e\x68\x65\x6c\x6c\x6f\xbb\x1f\x1c\x19\
      \x00\x00\x00\x00\xbe\x01\x70\xb2\xe3\xd6\x23\x1d\x00\x01\x2d\x15\x2f\x0b\x71\x6d\x1f\xb6\xf3\x7d\
      \x01\x00\x00\x00\x00\x04\x59\x5a",
];

fn read(file: &[u8], buffer_size: usize) -> (Vec<Vec<u8>>, bool) {
    let options = ReadOptions::new().max_record_size(1 << 16).buffer_size(NonZeroUsize::new(buffer_size));
    let mut is_whole = true;
    let records = Reader::with_options(file, &options).take(1000).map_while(|item| item.map_err(|_| is_whole = false).ok());
    (records.collect(), is_whole)
}

libfuzzer_sys::fuzz_target!(|input: (u8, u8, Vec<(u16, u8)>, &[u8])| {
    let (choice, buffer_size, changes, data) = input;
    let mut records: Vec<Vec<u8>> = data.split(|byte| *byte == 0xff).take(999).map(<[u8]>::to_vec).collect();
    let mut file = match usize::from(choice % 10) {
        choice @ 0..5 => {
            let codec = [Codec::None, Codec::Gzip, Codec::Zlib, Codec::Snappy, Codec::Zstd][choice];
            let options = WriteOptions::new().compression(codec).threads(NonZeroUsize::new(1));
            let mut writer = ParallelWriter::new(Vec::new(), &options).unwrap();
            records.iter().for_each(|record| writer.write(record).unwrap());
            writer.finish().unwrap()
        }
        choice @ 5..8 => {
            records = vec![b"hello".to_vec(); 2];
            READ_ONLY[choice - 5].repeat(2)
        }
        _ => {
            read(data, usize::from(buffer_size) + 1);
            return;
        }
    };
    assert_eq!(read(&file, usize::from(buffer_size) + 1), (records.clone(), true));

    for (at, bits) in changes {
        let len = file.len();
        file[usize::from(at) % len] ^= bits;
    }
    let (found, _) = read(&file, 1 << 12);
    assert!(found.iter().all(|record| record.is_empty() || records.contains(record)));
    assert_eq!(read(&file, usize::from(buffer_size) + 1).0, found);
});
