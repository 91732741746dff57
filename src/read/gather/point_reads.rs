//! Reads chosen records of plain local files, each from where its index puts it.

use std::ops::Range;
use std::time::Instant;

use super::catalog::{Catalog, CatalogEntry};
use crate::error::{ErrorKind, Result};
use crate::frame::{self, OVERHEAD};
use crate::framer::{Origin, Rules, Run};
use crate::memory::buffer::Spares;
use crate::position::Position;
use crate::read::options::ReadOptions;
use crate::read::shard::waited_for_disk;

/// How many reads go by between two looks at the clock.
const READS_TIMED: usize = 4;

/// Reads one record on the caller's thread, if one read can give it.
pub(crate) fn read_one(catalog: &Catalog, record: u64, options: &ReadOptions) -> Option<Result<Run>> {
    let is_direct = catalog.entries[catalog.locate(record).0].is_direct();
    is_direct.then(|| read(catalog, &[record], 1, options.rules, &Spares::default()))
}

/// Reads and verifies `records`, whose shards must be [direct](CatalogEntry::is_direct), or the first of
/// them that reach `most` bytes.
pub(super) fn read(
    catalog: &Catalog,
    records: &[u64],
    most: usize,
    rules: Rules,
    spares: &Spares,
) -> Result<Run> {
    let (mut origins, mut bounds) =
        (Vec::with_capacity(records.len()), Vec::with_capacity(records.len() + 1));
    let mut end = 0;
    bounds.push(0);
    // A loop of its own lets the processor wait for many of the index's rows at once.
    let located: Vec<_> = records.iter().map(|record| catalog.locate(*record)).collect();
    let offsets = |shard| catalog.offsets(shard).expect("the shard is direct");
    located.iter().for_each(|(shard, record)| offsets(*shard).prefetch(*record));
    for (shard, record) in located {
        let extent = offsets(shard).extent(record);
        let origin = Origin { shard, position: Position { record, offset: extent.start } };
        let (length, limit) = (extent.end - extent.start - OVERHEAD as u64, rules.max_record_size);
        let too_large = || catalog.blame(origin, ErrorKind::RecordTooLarge { length, limit }.into());
        end += usize::try_from(length).ok().filter(|_| length <= limit).ok_or_else(too_large)? + OVERHEAD;
        origins.push(origin);
        bounds.push(end);
        if end >= most {
            break;
        }
    }
    let mut bytes = spares.scratch(end).map_err(|shortage| {
        let (length, limit) = ((end - OVERHEAD) as u64, rules.max_record_size);
        let error = if origins.len() == 1 {
            ErrorKind::RecordTooLarge { length, limit }.into()
        } else {
            shortage.into()
        };
        catalog.blame(origins[0], error)
    })?;
    let mut clock = (origins.len() > READS_TIMED).then(|| (Instant::now(), 0));
    for (turn, group) in neighbours(&origins).enumerate() {
        let (first, entry) = (origins[group.start], &catalog.entries[origins[group.start].shard]);
        let file =
            entry.file().map_err(|error| error.in_file(&entry.shard.name))?.expect("the shard is direct");
        if let (_, Some(error)) =
            file.fill(&mut bytes[bounds[group.start]..bounds[group.end]], first.position.offset)
        {
            return Err(catalog.blame(first, error));
        }
        if let Some((since, start)) = clock.filter(|_| turn % READS_TIMED == READS_TIMED - 1) {
            let (now, end) = (Instant::now(), bounds[group.end]);
            clock = (!waited_for_disk(end - start, now - since)).then_some((now, end));
            if clock.is_none() {
                read_soon(catalog, &origins[group.end..], &bounds[group.end..]);
            }
        }
    }
    // Each system call leaves the branch predictor cold, so the checks get a loop of their own.
    for (origin, bounds) in origins.iter().zip(bounds.windows(2)) {
        verify(&catalog.entries[origin.shard], &bytes[bounds[0]..bounds[1]], origin.position, rules)
            .map_err(|error| catalog.blame(*origin, error))?;
    }
    Ok(Run::gathered(bytes, bounds, origins))
}

/// Groups records that follow each other in one file, and so take one read.
fn neighbours(origins: &[Origin]) -> impl Iterator<Item = Range<usize>> {
    let follows = |a: &Origin, b: &Origin| a.shard == b.shard && a.position.record + 1 == b.position.record;
    origins.chunk_by(follows).scan(0, |end, group| {
        *end += group.len();
        Some(*end - group.len()..*end)
    })
}

/// Puts all the reads before the disk at once, since one at a time leaves it mostly idle.
#[cold]
fn read_soon(catalog: &Catalog, origins: &[Origin], bounds: &[usize]) {
    for group in neighbours(origins) {
        let first = origins[group.start];
        // A failure comes again with the read itself.
        if let Ok(Some(file)) = catalog.entries[first.shard].file() {
            file.read_soon(first.position.offset, bounds[group.end] - bounds[group.start]);
        }
    }
}

#[inline]
pub(super) fn verify(entry: &CatalogEntry, frame: &[u8], at: Position, rules: Rules) -> Result<()> {
    entry.confirm(frame, frame::get_header(&mut &*frame)?, at)?;
    if rules.verify { frame::check_payload(frame) } else { Ok(()) }
}
