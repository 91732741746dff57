//! Where the pieces of one sample lie in their shard, and how their bytes are verified and cut out.
//!
//! A small record is read whole and has its own checksum. Of a large one only the blocks that hold the
//! pieces are read, and the value index has their checksums.

use std::ops::Range;

use super::catalog::Catalog;
use super::cutter::Cutter;
use super::point_reads;
use crate::cpu::Copying;
use crate::error::{Error, ErrorKind, Part, Result, excerpt};
use crate::example::units::{self, Form, Units};
use crate::frame::{FOOTER_LEN, HEADER_LEN, OVERHEAD};
use crate::framer::{Origin, Rules};
use crate::index::values::{BLOCK, Checksums, LARGE};
use crate::memory::buffer::Spares;
use crate::memory::{self, TryVec};
use crate::read::shard::Access;
use crate::sample::{Feature, Piece};

/// The most unwanted blocks that are cheaper to fetch than a second request is.
const REMOTE_GAP: u64 = 8;

pub(super) struct Parts {
    sample: u64,
    /// Its first record.
    pub origin: Origin,
    pieces: Vec<Piece>,
    /// Where each piece is found.
    spots: Vec<Spot>,
    pub reads: Vec<Read>,
}

/// Some consecutive bytes of one record's frame.
pub(super) struct Read {
    pub record: u64,
    pub origin: Origin,
    pub is_local: bool,
    /// Where they lie in the frame.
    bytes: Range<u64>,
    /// `None` if they are the whole frame.
    checksums: Option<Checksums>,
}

enum Spot {
    Absent,
    /// Somewhere in the whole record that this read gives.
    InRecord(usize),
    /// These units, counted from the first in these bytes of the frame, which the read includes.
    Known {
        read: usize,
        form: Form,
        bytes: Range<u64>,
        units: Range<u64>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trust {
    Unverified,
    /// The bytes are of records that were verified whole.
    VerifiedRecords,
}

impl Read {
    /// Where it lies in a plain shard.
    pub(super) fn stored(&self) -> Range<u64> {
        self.origin.position.offset + self.bytes.start..self.origin.position.offset + self.bytes.end
    }

    pub(super) fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    pub(super) fn within<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        &frame[place(self.bytes.start)..place(self.bytes.end)]
    }

    /// Reads it from a local file into the front of `room`, which is taken off.
    pub(super) fn fill<'a>(&self, catalog: &Catalog, room: &mut &'a mut [u8]) -> Result<&'a [u8]> {
        let bytes = room.split_off_mut(..place(self.len())).expect("there is room for all reads");
        let entry = &catalog.entries[self.origin.shard];
        let file =
            entry.file().map_err(|error| error.in_file(&entry.shard.name))?.expect("the shard is local");
        match file.fill(bytes, self.stored().start) {
            (_, Some(error)) => Err(catalog.blame(self.origin, error)),
            _ => Ok(bytes),
        }
    }

    pub(super) fn soon(&self, catalog: &Catalog) {
        // A failure comes again with the read itself.
        if let Ok(Some(file)) = catalog.entries[self.origin.shard].file() {
            file.read_soon(self.stored().start, place(self.len()));
        }
    }
}

impl Parts {
    pub(super) fn locate(cutter: &Cutter, sample: u64, rules: Rules) -> Result<Self> {
        let (catalog, mut pieces) = (&*cutter.catalog, Vec::new());
        cutter.recipe.pieces(sample, &mut pieces)?;
        let origin = catalog.extent(cutter.recipe.first_record(sample)).0;
        let spots = memory::with_capacity(pieces.len())?;
        let mut parts = Self { sample, origin, pieces: Vec::new(), spots, reads: Vec::new() };
        for pieces in pieces.chunk_by(|a, b| a.record == b.record) {
            let (record, (origin, frame_len)) = (pieces[0].record, catalog.extent(pieces[0].record));
            let is_local = matches!(catalog.shard(origin.shard).access, Access::Local(_));
            let whole = Read { record, origin, is_local, bytes: 0..frame_len, checksums: None };
            parts
                .add(cutter, whole, pieces, rules)
                .map_err(|error| catalog.blame_unless_placed(origin, error))?;
        }
        Ok(Self { pieces, ..parts })
    }

    /// The bytes that all its reads take.
    pub(super) fn bytes(&self) -> u64 {
        self.reads.iter().map(Read::len).sum()
    }

    pub(super) fn local_bytes(&self) -> u64 {
        self.reads.iter().filter(|read| read.is_local).map(Read::len).sum()
    }

    /// Adds the pieces of one record.
    fn add(&mut self, cutter: &Cutter, whole: Read, pieces: &[Piece], rules: Rules) -> Result<()> {
        let (length, limit) = (whole.len() - OVERHEAD as u64, rules.max_record_size);
        if length > limit {
            return Err(ErrorKind::RecordTooLarge { length, limit }.into());
        }
        let first = self.spots.len();
        if length <= LARGE || !self.add_blocks(cutter, &whole, pieces)? {
            self.spots.truncate(first);
            self.spots.extend(pieces.iter().map(|_| Spot::InRecord(self.reads.len())));
            self.reads.try_push(whole)?;
        }
        Ok(())
    }

    /// The same for a large record. It gives up if a piece can be had only by walking all the record.
    fn add_blocks(&mut self, cutter: &Cutter, whole: &Read, pieces: &[Piece]) -> Result<bool> {
        let (indexed, length) = (cutter.indexed(whole.origin.shard), whole.len() - OVERHEAD as u64);
        let mut layout = indexed.index.layout(whole.origin.position.record, length)?;
        let in_frame =
            |bytes: Range<u64>| HEADER_LEN as u64 + bytes.start..HEADER_LEN as u64 + bytes.end.min(length);
        let (first, mut wanted) = (self.spots.len(), Vec::new());
        for piece in pieces {
            let placed = indexed.keys[piece.feature].and_then(|key| layout.feature(key));
            let measure = placed.as_ref().map(|placed| placed.measure);
            let units = cutter.recipe.features()[piece.feature].units(measure, piece.steps.as_ref())?;
            let Some(placed) = placed else {
                self.spots.push(Spot::Absent);
                continue;
            };
            let Some(stretch) = layout.stretch(&placed, units.clone())? else { return Ok(false) };
            if !stretch.bytes.is_empty() {
                wanted.try_push(stretch.bytes.start / BLOCK..stretch.bytes.end.div_ceil(BLOCK))?;
            }
            let units = units.start - stretch.first..units.end - stretch.first;
            self.spots.push(Spot::Known {
                read: 0,
                form: placed.measure.form,
                bytes: in_frame(stretch.bytes),
                units,
            });
        }
        wanted.sort_unstable_by_key(|blocks| blocks.start);
        wanted.dedup_by(|next, blocks| {
            let joins = next.start <= blocks.end + if whole.is_local { 0 } else { REMOTE_GAP };
            blocks.end = if joins { blocks.end.max(next.end) } else { blocks.end };
            joins
        });
        let first_read = self.reads.len();
        for blocks in wanted {
            let bytes = in_frame(blocks.start * BLOCK..blocks.end * BLOCK);
            self.reads.try_push(Read { bytes, checksums: Some(layout.checksums(blocks)?), ..*whole })?;
        }
        for spot in &mut self.spots[first..] {
            if let Spot::Known { read, bytes, .. } = spot {
                *read =
                    first_read + self.reads[first_read..].partition_point(|read| read.bytes.end < bytes.end);
            }
        }
        Ok(true)
    }

    /// Verifies the bytes of each read, and appends the sample as an Example.
    pub(super) fn cut(
        &self,
        cutter: &Cutter,
        bytes: &[&[u8]],
        trust: Trust,
        rules: Rules,
        copying: Copying,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (catalog, features) = (&*cutter.catalog, cutter.recipe.features());
        for (number, read) in self.reads.iter().enumerate() {
            self.verify(cutter, number, bytes[number], trust, rules)
                .map_err(|error| catalog.blame(read.origin, error))?;
        }
        let mut taken = memory::with_capacity(self.pieces.len())?;
        // The wanted features of the record that was walked last, and the read that gave it.
        let (mut found, mut walked) = (Vec::new(), None);
        for (piece, spot) in self.pieces.iter().zip(&self.spots) {
            let feature = &features[piece.feature];
            let mut take = || match spot {
                Spot::Absent => Ok(None),
                Spot::Known { read, form, bytes: wanted, units } => {
                    let part =
                        self.reads.get(*read).filter(|_| !wanted.is_empty()).map_or(&[][..], |whole| {
                            &bytes[*read][place(wanted.start - whole.bytes.start)
                                ..place(wanted.end - whole.bytes.start)]
                        });
                    Units::within(*form, part.into(), units.clone())
                        .map(Some)
                        .ok_or_else(|| feature.changed())
                }
                Spot::InRecord(read) => {
                    if walked.replace(*read) != Some(*read) {
                        found.clear();
                        let payload = &bytes[*read][HEADER_LEN..bytes[*read].len() - FOOTER_LEN];
                        units::features(payload, |key, stored| {
                            let is_wanted = features.iter().any(|feature| feature.key() == key);
                            if is_wanted { found.try_push((key, stored)) } else { Ok(()) }
                        })?;
                    }
                    let stored = found.iter().rfind(|(key, _)| *key == feature.key());
                    portion(feature, piece, stored.map(|(_, stored)| stored.units()).transpose()?)
                }
            };
            taken.push(take().map_err(|error| catalog.blame(catalog.extent(piece.record).0, error))?);
        }
        let assembled = cutter.recipe.assemble(self.sample, &self.pieces, &taken, copying, out);
        assembled.map_err(|shortage| catalog.blame(self.origin, shortage.into()))
    }

    fn verify(&self, cutter: &Cutter, number: usize, bytes: &[u8], trust: Trust, rules: Rules) -> Result<()> {
        let (read, catalog) = (&self.reads[number], &*cutter.catalog);
        let Some(checksums) = &read.checksums else {
            let entry = &catalog.entries[read.origin.shard];
            return match trust {
                Trust::Unverified => point_reads::verify(entry, bytes, read.origin.position, rules),
                Trust::VerifiedRecords => Ok(()),
            };
        };
        let Some((at, expected, found)) = rules.verify.then(|| checksums.first_mismatch(bytes)).flatten()
        else {
            return Ok(());
        };
        let feature = self.feature_near(cutter, number, read.bytes.start + at as u64);
        // If the record agrees with its own checksum, it is another record than the one that was indexed.
        let is_intact = trust == Trust::VerifiedRecords
            || (read.is_local
                && point_reads::read(catalog, &[read.record], 1, rules, &Spares::default()).is_ok());
        if is_intact {
            return Err(feature.changed());
        }
        let hint = format!(
            "the bytes in or next to feature {:?} are not those that were indexed",
            excerpt(&feature.name)
        );
        Err(Error::from(ErrorKind::ChecksumMismatch { part: Part::Data, expected, found }).with_hint(&hint))
    }

    /// The feature for whose sake a read has the block at an offset of its frame.
    #[cold]
    fn feature_near<'a>(&self, cutter: &'a Cutter, number: usize, offset: u64) -> &'a Feature {
        let distance = |spot: &Spot| match spot {
            Spot::Known { read, bytes, .. } if *read == number && !bytes.is_empty() => {
                bytes.start.saturating_sub(offset + BLOCK - 1).max((offset + 1).saturating_sub(bytes.end))
            }
            _ => u64::MAX,
        };
        let nearest = self.pieces.iter().zip(&self.spots).min_by_key(|(_, spot)| distance(spot));
        &cutter.recipe.features()[nearest.expect("a read is for some piece").0.feature]
    }
}

/// What a piece takes of all the units of its feature.
fn portion<'a>(feature: &Feature, piece: &Piece, all: Option<Units<'a>>) -> Result<Option<Units<'a>>> {
    let wanted = feature.units(all.as_ref().map(|all| all.measure), piece.steps.as_ref())?;
    Ok(match all {
        Some(Units { measure, bytes }) if wanted != (0..measure.count) => {
            Some(Units::within(measure.form, bytes, wanted).ok_or_else(|| feature.changed())?)
        }
        all => all,
    })
}

fn place(offset: u64) -> usize {
    usize::try_from(offset).expect("the bytes are in memory")
}
