//! Rows of one length, each made of the values of several records.

use std::io::{self, Write};
use std::sync::Arc;

use super::fitting::{Segment, ShardRows, segments};
use super::{Bundle, Feature, Piece, Recipe};
use crate::cpu::{self, Copying};
use crate::example::Kind;
use crate::example::marks::LENGTHS_KEY;
use crate::example::units::{Form, Units, put_head};
use crate::index::SharedTable;
use crate::memory::{Allocated, NoMemory, TryVec};

pub(crate) struct Pack {
    features: Vec<Feature>,
    /// What pads each feature for one place of a row, as units.
    fills: Vec<Vec<u8>>,
    length: usize,
    /// Numbers of 64 bits: how many rows and bundles there are, where each row's segments end, and the
    /// bundles. The segments follow.
    table: Arc<SharedTable>,
}

impl Pack {
    /// The table of the rows of all shards. `name` must stand for them.
    pub(crate) fn table(name: &str, shards: &[&ShardRows]) -> io::Result<SharedTable> {
        let total = |len: fn(&ShardRows) -> usize| shards.iter().map(|rows| len(rows)).sum::<usize>();
        let (rows, bundles) = (total(|rows| rows.ends.len()), total(|rows| rows.bundles.len()));
        let len = 8 * (2 + rows + 3 * bundles) + total(|rows| rows.bytes.len());
        SharedTable::new(name, len, None, |out| {
            let mut out = io::BufWriter::with_capacity(1 << 16, out);
            let mut put = |number: u64| out.write_all(&number.to_ne_bytes());
            [rows as u64, bundles as u64].into_iter().try_for_each(&mut put)?;
            let (mut bytes_before, mut rows_before) = (0, 0);
            for shard in shards {
                shard.ends.iter().try_for_each(|end| put(bytes_before + end))?;
                bytes_before += shard.bytes.len() as u64;
            }
            for shard in shards {
                let mut numbers =
                    shard.bundles.iter().flat_map(|[rows, start, end]| [rows_before + rows, *start, *end]);
                numbers.try_for_each(&mut put)?;
                rows_before += shard.ends.len() as u64;
            }
            shards.iter().try_for_each(|shard| out.write_all(&shard.bytes))?;
            out.flush()
        })
    }

    pub(crate) fn new(
        features: Vec<Feature>,
        fills: Vec<Vec<u8>>,
        length: usize,
        table: Arc<SharedTable>,
    ) -> Self {
        Self { features, fills, length, table }
    }

    /// The rows' ends, the bundles and the segments.
    fn parts(&self) -> (&[Number], &[[Number; 3]], &[u8]) {
        let bytes = self.table.bytes();
        let (counts, numbers) = bytes.as_chunks().0.split_at(2);
        let (rows, bundles) = (place(counts[0]), place(counts[1]));
        let (ends, numbers) = numbers.split_at(rows);
        (ends, numbers[..3 * bundles].as_chunks().0, &bytes[8 * (2 + rows + 3 * bundles)..])
    }

    fn stored_row(&self, row: u64) -> &[u8] {
        let ((ends, _, bytes), row) = (self.parts(), usize::try_from(row).expect("it is in memory"));
        &bytes[row.checked_sub(1).map_or(0, |before| place(ends[before]))..place(ends[row])]
    }

    fn segments(&self, row: u64) -> impl Iterator<Item = Segment> {
        segments(self.stored_row(row))
    }
}

impl Recipe for Pack {
    fn features(&self) -> &[Feature] {
        &self.features
    }

    fn len(&self) -> u64 {
        self.parts().0.len() as u64
    }

    fn first_record(&self, row: u64) -> u64 {
        self.segments(row).next().expect("no row is empty").record
    }

    fn foresee(&self, rows: &[u64], prefetch: &dyn Fn(u64)) {
        rows.iter().for_each(|row| cpu::prefetch_line(self.stored_row(*row).as_ptr()));
        rows.iter().flat_map(|row| self.segments(*row)).for_each(|segment| prefetch(segment.record));
    }

    fn pieces(&self, row: u64, out: &mut Vec<Piece>) -> Allocated {
        self.segments(row).try_for_each(|Segment { record, start, len }| {
            let steps = Some(start..start + u64::from(len));
            out.try_extend((0..self.features.len()).map(|feature| Piece {
                record,
                feature,
                steps: steps.clone(),
            }))
        })
    }

    fn assemble(
        &self,
        _: u64,
        pieces: &[Piece],
        taken: &[Option<Units<'_>>],
        _: Copying,
        out: &mut Vec<u8>,
    ) -> Allocated {
        // Each segment has one piece for each feature, and they all cover the same steps.
        let lengths = || {
            let spans = pieces.iter().step_by(self.features.len()).filter_map(|piece| piece.steps.as_ref());
            spans.map(|steps| u32::try_from(steps.end - steps.start).expect("it fits into a row"))
        };
        let padding = self.length - lengths().sum::<u32>() as usize;
        for (number, (feature, fill)) in self.features.iter().zip(&self.fills).enumerate() {
            let own = || taken[number..].iter().step_by(self.features.len()).flatten();
            let len = own().map(|units| units.bytes.len()).sum::<usize>()
                + padding.checked_mul(fill.len()).ok_or(NoMemory)?;
            let form = if feature.axis.is_some_and(|axis| axis.kind == Kind::Float) {
                Form::Floats
            } else {
                Form::Ints
            };
            put_head(out, feature.name.as_bytes(), form, len)?;
            own().for_each(|units| out.extend_from_slice(&units.bytes));
            (0..padding).for_each(|_| out.extend_from_slice(fill));
        }
        put_head(out, LENGTHS_KEY.as_bytes(), Form::Bytes, 4 * lengths().count())?;
        lengths().for_each(|len| out.extend_from_slice(&len.to_le_bytes()));
        Ok(())
    }

    fn bundles(&self) -> Option<Box<dyn Iterator<Item = Bundle> + '_>> {
        Some(Box::new(self.parts().1.iter().scan(0, |before, bundle| {
            let [rows, start, end] = bundle.map(u64::from_ne_bytes);
            Some(Bundle { samples: rows - std::mem::replace(before, rows), records: start..end })
        })))
    }

    fn bundle_of(&self, row: u64) -> u64 {
        self.parts().1.partition_point(|[rows, ..]| u64::from_ne_bytes(*rows) <= row) as u64
    }

    fn typical_len(&self, _: &[u64]) -> u64 {
        let widths = self.features.iter().filter_map(|feature| feature.axis).map(|axis| axis.width);
        // A token id takes about three bytes.
        (self.length as u64).saturating_mul(3 * widths.sum::<u64>())
    }
}

type Number = [u8; 8];

fn place(number: Number) -> usize {
    usize::try_from(u64::from_ne_bytes(number)).expect("it is in memory")
}
