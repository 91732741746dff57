//! The crate as a Rust user sees it.

use std::io::{self, Read, Write};
use std::num::NonZeroUsize;

use tfrecord_rs::{
    Codec, ErrorKind, OnError, ParallelReader, ParallelWriter, ReadOptions, Reader, WriteOptions, Writer,
    scan,
};

fn records(count: usize) -> Vec<Vec<u8>> {
    (0..count).map(|n| n.to_string().repeat(n % 300).into_bytes()).collect()
}

fn plain(records: &[Vec<u8>]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new());
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.into_inner()
}

fn compressed(records: &[Vec<u8>], codec: Codec) -> Vec<u8> {
    let options = WriteOptions::new().compression(codec).threads(NonZeroUsize::new(3));
    let mut writer = ParallelWriter::new(Vec::new(), &options).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish().unwrap()
}

/// Gives one byte at a time, between the two errors that are not failures.
struct Stingy<'a>(&'a [u8], usize);

impl Read for Stingy<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1 += 1;
        match self.1 % 3 {
            0 => Err(io::ErrorKind::Interrupted.into()),
            1 => Err(io::ErrorKind::WouldBlock.into()),
            _ => self.0.read(&mut buffer[..1]),
        }
    }
}

#[test]
fn reads_every_codec_from_a_stingy_reader() {
    let want = records(40);
    for codec in [Codec::None, Codec::Gzip, Codec::Zlib, Codec::Snappy, Codec::Zstd] {
        let file = compressed(&want, codec);
        let would_block = |error: &tfrecord_rs::Error| matches!(error.kind(), ErrorKind::Io(io) if io.kind() == io::ErrorKind::WouldBlock);
        let found = Reader::new(Stingy(&file, 0)).filter(|item| !item.as_ref().is_err_and(would_block));
        assert_eq!(found.collect::<Result<Vec<_>, _>>().unwrap(), want, "{codec}");
    }
}

/// Has nothing to give for a long while before each byte.
struct Stalling<'a>(&'a [u8], usize);

impl Read for Stalling<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1 += 1;
        if self.1.is_multiple_of(40) {
            self.0.read(&mut buffer[..1])
        } else {
            Err(io::ErrorKind::WouldBlock.into())
        }
    }
}

#[test]
fn a_long_wait_is_not_damage() {
    let want = records(60);
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Zstd, Codec::Bzip2, Codec::Xz] {
        let file = compressed(&want, codec).repeat(6);
        let reader = Reader::new(Stalling(&file, 0));
        let found =
            reader.filter(|item| !item.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::Io(_))));
        assert_eq!(found.collect::<Result<Vec<_>, _>>().unwrap(), [&want[..]; 6].concat(), "{codec}");
    }
}

#[test]
fn another_inflater_reads_parallel_gzip_as_one_member() {
    let want = records(5000);
    let mut inflated = Vec::new();
    flate2::read::GzDecoder::new(&compressed(&want, Codec::Gzip)[..]).read_to_end(&mut inflated).unwrap();
    assert!(inflated == plain(&want));
}

#[test]
fn an_error_follows_the_intact_records_and_ends_the_reading() {
    let want = records(5);
    let mut file = plain(&want);
    file[plain(&want[..3]).len() + 13] ^= 1;

    let mut reader = Reader::new(&file[..]);
    assert_eq!(reader.by_ref().take(3).map(Result::unwrap).collect::<Vec<_>>(), want[..3]);
    let error = reader.next_record().unwrap_err();
    assert_eq!((error.record(), error.offset()), (Some(3), Some(plain(&want[..3]).len() as u64)));
    assert!(reader.next().is_none());

    let mut reader = Reader::with_options(&file[..], &ReadOptions::new().on_error(OnError::Skip));
    assert_eq!(reader.by_ref().map(Result::unwrap).count(), 4);
    assert_eq!(reader.damage().map(|damage| damage.length).collect::<Vec<_>>(), [Some(19)]);
}

#[test]
fn the_parallel_reader_resumes_and_scan_agrees() {
    let folder = tempfile::tempdir().unwrap();
    let want = records(6000);
    let paths = ["plain", "gzip"].map(|name| folder.path().join(name));
    std::fs::write(&paths[0], plain(&want)).unwrap();
    std::fs::write(&paths[1], compressed(&want, Codec::Gzip)).unwrap();
    let options = ReadOptions::new().threads(NonZeroUsize::new(4)).buffer_size(NonZeroUsize::new(10_000));

    let mut reader = ParallelReader::open(&paths, &options).unwrap();
    let mut found: Vec<_> = reader.by_ref().take(8000).map(Result::unwrap).collect();
    found.extend(ParallelReader::resume(&paths, &options, reader.cursor()).unwrap().map(Result::unwrap));
    assert!(found == [&want[..], &want[..]].concat());

    let reports = scan(&paths, &options).unwrap();
    let summary: Vec<_> = reports.iter().map(|file| (file.records, file.codec, file.damage.len())).collect();
    assert_eq!(summary, [(6000, Some(Codec::None), 0), (6000, Some(Codec::Gzip), 0)]);
}

#[test]
fn a_failed_write_is_final() {
    struct FailsOnce(bool);
    impl Write for FailsOnce {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if std::mem::take(&mut self.0) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(bytes.len()) }
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut writer = ParallelWriter::new(FailsOnce(true), &WriteOptions::new()).unwrap();
    writer.write(b"lost").unwrap();
    assert!(writer.flush().is_err());
    assert!(writer.finish().is_err());
}

#[test]
fn events_of_every_kind_come_back_from_a_run() -> tfrecord_rs::Result<()> {
    use tfrecord_rs::event::{Audio, Data, Event, EventWriter, Histogram, Image, Tensor, What};

    let tensor = Tensor::from_numbers(&[2, 1], &[-1_i16, 5])?;
    assert_eq!(tensor.as_bytes(), b"\x08\x05\x12\x08\x12\x02\x08\x02\x12\x02\x08\x01\x22\x04\xff\xff\x05\0");
    assert_eq!((tensor.shape()?, tensor.numbers::<i16>()?), (vec![2, 1], vec![-1, 5]));
    assert!(tensor.numbers::<f32>().is_err() && tensor.strings().is_err());
    assert!(Tensor::from_strings(&[2], &["one"]).is_err() && Image::from_pixels(2, 2, 3, &[0; 11]).is_err());
    let written = [
        Data::Scalar(0.0),
        Data::Histogram(Histogram {
            count: 2.0,
            limits: vec![1.0],
            counts: vec![2.0],
            ..Histogram::default()
        }),
        Data::Image(Image::from_pixels(1, 2, 1, &[0, 255])?),
        Data::Audio(Audio { sample_rate: 8000.0, encoded: b"RIFF", ..Audio::default() }),
        Data::Tensor(tensor),
    ];
    let folder = tempfile::tempdir()?;
    let mut writer = EventWriter::create(folder.path().join("run"))?;
    written.iter().try_for_each(|data| writer.add("tag", -1, data.clone()))?;
    writer.flush()?;

    let path = std::fs::read_dir(folder.path().join("run"))?.next().unwrap()?.path();
    assert!(path.to_string_lossy().contains("tfevents"));
    let records =
        tfrecord_rs::ParallelReader::open([path], &Default::default())?.collect::<Result<Vec<_>, _>>()?;
    assert_eq!(Event::decode(&records[0])?.what, What::FileVersion("brain.Event:2"));
    assert_eq!(records.len(), 1 + written.len());
    for (record, data) in records[1..].iter().zip(written) {
        let Event { step: -1, what: What::Summary(values), .. } = Event::decode(record)? else { panic!() };
        assert_eq!(values[0].data, data);
    }
    Ok(())
}
