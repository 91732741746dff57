//! The scheduler on virtual cores: however its tasks finish, it gives what one thread gives, never stalls,
//! and keeps to its budget.

#![expect(clippy::cast_possible_truncation, reason = "seeds and counts are small")]

mod budget;
mod chores;
mod cutting;
mod gathering;
mod streaming;

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::batch::{Copied, Cut, JobSpec, LARGE_VALUE, Step, Stepped};
use super::shard::Slim;
use super::{Catalog, Gathering, Keep, Pipeline, Poll, ReadOptions, Scan, Shard, sweep};
use crate::error::Error;
use crate::framer::{Excerpt, Run};
use crate::index::{Identity, Index, Offsets};
use crate::memory::Allocated;
use crate::shuffle::{Epoch, EpochPart, Shuffle, Stretches};
use crate::{Codec, ParallelWriter, WriteOptions, frame};

/// A record that starts with this fails its step.
const POISON: u8 = 0xff;
/// A sample that was cut from a record starts with this, and has its number at the end.
const EXAMPLE: u8 = 0x0a;

fn threads(count: usize) -> ReadOptions {
    ReadOptions::new().threads(NonZeroUsize::new(count))
}

/// A payload that starts with its number. Every third one goes on with frames, to mislead a guess.
fn payload(number: u64, len: usize) -> Vec<u8> {
    let (mut payload, mut random) = (number.to_be_bytes().to_vec(), fastrand::Rng::with_seed(number));
    while payload.len() < len {
        let noise = random.u128(..).to_le_bytes();
        match number % 3 {
            0 => frame::put_record(&mut payload, &noise),
            _ => payload.extend(noise.iter().chain(&[7; 48])),
        }
    }
    payload.truncate(len.max(8));
    payload
}

/// Writes a shard, and its index beside it.
fn write(path: &Path, codec: Codec, payloads: impl IntoIterator<Item = Vec<u8>>) -> PathBuf {
    let options = WriteOptions::new().compression(codec).level(codec.has_seek_points().then_some(1));
    let mut writer = ParallelWriter::new(std::fs::File::create(path).unwrap(), &options).unwrap();
    payloads.into_iter().for_each(|payload| writer.write(&payload).unwrap());
    writer.finish().unwrap().flush().unwrap();
    write_index(path);
    path.to_owned()
}

fn write_index(path: &Path) {
    let (mut pipeline, mut scan) = Scan::start(vec![Shard::local(path)], &threads(1), Keep::Index).unwrap();
    while !matches!(sweep(&mut pipeline, &mut scan, Duration::MAX).unwrap(), Poll::End) {}
    let (reports, drafts) = scan.finish(&pipeline);
    let identity = Identity { size: path.metadata().unwrap().len(), ..Identity::default() };
    std::fs::write(index_of(path), drafts[0].to_native(reports[0].codec.unwrap(), identity).unwrap())
        .unwrap();
}

fn index_of(path: &Path) -> String {
    format!("{}.tfrindex", path.display())
}

fn flip_byte(path: &Path, place: impl FnOnce(usize) -> usize) {
    let mut bytes = std::fs::read(path).unwrap();
    let place = place(bytes.len());
    bytes[place] ^= 1;
    std::fs::write(path, bytes).unwrap();
}

fn catalog_of(paths: &[PathBuf]) -> Arc<Catalog> {
    let indexes: Vec<_> = paths.iter().map(|path| Index::open(index_of(path).as_ref()).unwrap()).collect();
    let shards = paths.iter().zip(&indexes);
    let shards =
        shards.map(|(path, index)| (Shard::local(path), index.identity.unwrap().size, index.entries.count));
    let catalog = Arc::new(Catalog::new(shards, false));
    let offsets = Offsets::expand(&indexes.iter().collect::<Vec<_>>(), None).unwrap();
    offsets.into_iter().enumerate().for_each(|(shard, offsets)| catalog.set_offsets(shard, offsets));
    catalog
}

/// The shuffle, the window and the batch size.
type Order = (Shuffle, u64, u64);

fn epoch_of((shuffle, window_bytes, batch_size): Order) -> Epoch {
    let parts = vec![EpochPart { ranks: 1, workers: 1, batch_size, drop_remainder: false, steps: 0 }];
    Epoch {
        shuffle,
        window_bytes,
        seed: 1,
        number: 0,
        parts,
        rank: 0,
        worker: 0,
        is_padded: false,
        share: None,
    }
}

fn gathering(
    paths: &[PathBuf],
    selection: Option<&[u64]>,
    order: Order,
    options: &ReadOptions,
    step: Numbers,
) -> Pipeline<Output> {
    let catalog = catalog_of(paths);
    let selection =
        selection.map_or((0..catalog.len()).into(), |some| Stretches::of(some.iter().copied()).unwrap());
    let shards = &catalog.shards_of(&selection);
    let assignment = Arc::new(epoch_of(order).assignment(&Arc::new(selection), &catalog.outlines()).unwrap());
    let gathering =
        Gathering { catalog, assignment, shards, window_bytes: order.1, draw_seed: None, cutter: None };
    Pipeline::gathering(gathering, options, step.cut(Cut::Marked))
}

/// The step that gives each record's number. One that `keeps_payloads` has them copied if they are large.
#[derive(Clone, Copy)]
struct Numbers {
    keeps_payloads: bool,
}

#[derive(Default)]
struct Output {
    numbers: Vec<u64>,
    runs: Vec<Run>,
    lookups: Option<Arc<chores::Lookups>>,
}

impl Numbers {
    fn cut(self, cut: Cut) -> JobSpec<Output> {
        JobSpec { cut, step: Some(Arc::new(self)) }
    }
}

fn payloads(runs: &[Run]) -> impl Iterator<Item = (&Run, &[u8])> {
    runs.iter().flat_map(|run| run.padded_payloads().map(move |(bytes, len)| (run, &bytes[..len])))
}

impl Step<Output> for Numbers {
    fn run(&self, runs: Vec<Run>) -> Stepped<Output> {
        let number = |(index, (_, payload)): (usize, (_, &[u8]))| match payload[0] {
            POISON => Err((index, Error::invalid("poison"))),
            EXAMPLE => Ok(u64::from_be_bytes(*payload.last_chunk().unwrap())),
            _ => Ok(u64::from_be_bytes(*payload.first_chunk().unwrap())),
        };
        Ok(Output {
            numbers: payloads(&runs).enumerate().map(number).collect::<Result<_, _>>()?,
            runs,
            lookups: None,
        })
    }

    fn slim(&self) -> Option<Arc<dyn Slim>> {
        (!self.keeps_payloads).then(|| Arc::new(*self) as _)
    }

    fn can_join(&self) -> bool {
        true
    }

    fn join(&self, parts: Vec<Output>) -> Allocated<Output> {
        let numbers = parts.iter().flat_map(|part| part.numbers.clone()).collect();
        Ok(Output { numbers, runs: parts.into_iter().flat_map(|part| part.runs).collect(), lookups: None })
    }

    fn large_values(&self, output: &Output) -> Vec<Excerpt> {
        let large =
            payloads(&output.runs).filter(|(_, payload)| self.keeps_payloads && payload.len() >= LARGE_VALUE);
        large.map(|(run, payload)| run.excerpt(payload).unwrap()).collect()
    }

    fn with_copies(&self, output: Output, copies: Vec<Copied>) -> Output {
        let values = self.large_values(&output);
        assert_eq!(copies.len(), values.len());
        for (copy, value) in copies.into_iter().zip(values) {
            assert!(*(copy.blank as Box<dyn std::any::Any>).downcast::<Vec<u8>>().unwrap() == *value);
        }
        output
    }
}

impl Slim for Numbers {
    fn slim(&self, payload: &[u8], _: usize, out: &mut Vec<u8>) -> bool {
        out.extend(&payload[..8]);
        true
    }
}

/// All that a caller can observe.
#[derive(Debug, Default, PartialEq)]
struct Transcript {
    batches: Vec<Vec<u64>>,
    /// Each error and each skipped stretch, after so many batches.
    faults: Vec<(usize, String)>,
    cursors: Vec<super::Cursor>,
}

/// `pause` is called before each poll.
fn transcript(mut pipeline: Pipeline<Output>, mut pause: impl FnMut(&Pipeline<Output>)) -> Transcript {
    let mut seen = Transcript::default();
    loop {
        pause(&pipeline);
        let poll = pipeline.poll(Duration::MAX);
        let at = seen.batches.len();
        seen.faults.extend(pipeline.damage.drain(..).map(|(_, damage)| (at, format!("{damage:?}"))));
        match poll {
            Poll::Ready => {
                seen.batches.push(pipeline.output.take().unwrap().numbers);
                pipeline.consume(usize::MAX);
                seen.cursors.extend(pipeline.cursor());
            }
            Poll::Homeless(values) => pipeline.house(values, |len| Some(Box::new(vec![0; len]))),
            Poll::Failed(_, damage) => seen.faults.push((at, format!("{damage:?}"))),
            Poll::Aborted(error) => seen.faults.push((at, error.to_string())),
            Poll::Hungry(_) => unreachable!("the files are local"),
            Poll::Pending => {}
            Poll::End => return seen,
        }
    }
}
