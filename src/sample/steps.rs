//! One sample for each step of each record, with a window of steps for each feature.

use std::ops::Range;
use std::sync::Arc;

use super::{Bundle, Feature, Piece, Recipe, put_whole};
use crate::cpu::Copying;
use crate::example::units::{Form, Units, put_head};
use crate::memory::{self, Allocated, TryVec};
use crate::proto::{self, FieldValue};
use crate::shuffle::Stretches;

/// Which steps a sample has of a feature, counted from its own.
pub(crate) enum Offsets {
    Whole,
    One(i64),
    Many(Vec<i64>),
}

impl Offsets {
    fn all(&self) -> &[i64] {
        match self {
            Self::Whole => &[],
            Self::One(offset) => std::slice::from_ref(offset),
            Self::Many(offsets) => offsets,
        }
    }
}

pub(crate) struct Steps {
    pub features: Vec<Feature>,
    /// Those of each feature.
    pub offsets: Vec<Offsets>,
    /// The chosen records. A record's place among them is its *row*.
    pub records: Arc<Stretches>,
    /// The samples up to the end of each row.
    pub ends: Vec<u64>,
    /// The steps at a record's start and end that count as absent.
    pub trim: (u64, u64),
    /// The further steps there that have no sample, since its windows would not lie inside.
    pub margins: (u64, u64),
    /// The key under which a sample also tells its row, its step, and its record's number of steps.
    pub place_key: Option<String>,
}

/// Where a sample stands. Steps count from the record's very first.
struct Place {
    row: u64,
    step: u64,
    /// The steps that are left after trimming.
    kept: Range<u64>,
}

impl Place {
    /// The steps at some offsets, where the first and the last stand in for those beyond them.
    fn window(&self, offsets: &Offsets) -> Allocated<Vec<u64>> {
        let step =
            |offset: &i64| self.step.saturating_add_signed(*offset).clamp(self.kept.start, self.kept.end - 1);
        memory::vector(offsets.all().iter().map(step))
    }
}

impl Steps {
    fn row(&self, sample: u64) -> usize {
        self.ends.partition_point(|end| *end <= sample)
    }

    fn place(&self, sample: u64) -> Place {
        let row = self.row(sample);
        let first = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        let start = self.trim.0 + self.margins.0;
        let kept = self.trim.0..start + (self.ends[row] - first) + self.margins.1;
        Place { row: row as u64, step: start + (sample - first), kept }
    }
}

impl Recipe for Steps {
    fn features(&self) -> &[Feature] {
        &self.features
    }

    fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    fn first_record(&self, sample: u64) -> u64 {
        self.records.get(self.row(sample) as u64)
    }

    /// Each run of adjacent steps is one piece, however often and in whatever order the window has them.
    fn pieces(&self, sample: u64, out: &mut Vec<Piece>) -> Allocated {
        let place = self.place(sample);
        let record = self.records.get(place.row);
        for (feature, offsets) in self.offsets.iter().enumerate() {
            if matches!(offsets, Offsets::Whole) {
                out.try_push(Piece { record, feature, steps: None })?;
            }
            let mut steps = place.window(offsets)?;
            steps.sort_unstable();
            for run in steps.chunk_by(|a, b| b - a <= 1) {
                out.try_push(Piece { record, feature, steps: Some(run[0]..run[run.len() - 1] + 1) })?;
            }
        }
        Ok(())
    }

    fn assemble(
        &self,
        sample: u64,
        pieces: &[Piece],
        mut taken: &[Option<Units<'_>>],
        copying: Copying,
        out: &mut Vec<u8>,
    ) -> Allocated {
        let place = self.place(sample);
        for pieces in pieces.chunk_by(|a, b| a.feature == b.feature) {
            let (feature, offsets) = (&self.features[pieces[0].feature], &self.offsets[pieces[0].feature]);
            let own = taken.split_off(..pieces.len()).expect("each piece has been taken");
            match (offsets, &own[0]) {
                (Offsets::Whole, _) | (_, None) => put_whole(out, feature, own[0].as_ref())?,
                (_, Some(first)) => {
                    let (steps, window) = (split(pieces, own)?, place.window(offsets)?);
                    let bytes_of = |step: &u64| steps[steps.partition_point(|(other, _)| other < step)].1;
                    put_window(
                        out,
                        feature,
                        offsets,
                        first.measure.form,
                        copying,
                        window.iter().map(bytes_of),
                    )?;
                }
            }
        }
        let Some(key) = &self.place_key else { return Ok(()) };
        let numbers = [place.row, place.step, place.kept.end + self.trim.1];
        put_head(out, key.as_bytes(), Form::Ints, numbers.into_iter().map(proto::varint_len).sum())?;
        numbers.into_iter().for_each(|number| proto::put_varint(out, number));
        Ok(())
    }

    fn bundles(&self) -> Option<Box<dyn Iterator<Item = Bundle> + '_>> {
        let starts = [0].iter().chain(&self.ends);
        let rows = self.records.ranges().flatten().zip(starts.zip(&self.ends));
        let bundles =
            rows.map(|(record, (start, end))| Bundle { samples: end - start, records: record..record + 1 });
        Some(Box::new(bundles.filter(|bundle| bundle.samples > 0)))
    }

    fn bundle_of(&self, sample: u64) -> u64 {
        self.row(sample) as u64
    }

    fn end_of_alike(&self, sample: u64) -> u64 {
        self.ends[self.row(sample)]
    }

    fn typical_len(&self, feature_lens: &[u64]) -> u64 {
        let steps = (self.len() / self.records.len().max(1)).max(1);
        let len = |(offsets, len): (&Offsets, &u64)| match offsets {
            Offsets::Whole => *len,
            _ => (len / steps).saturating_mul(offsets.all().len() as u64),
        };
        self.offsets.iter().zip(feature_lens).map(len).fold(0, u64::saturating_add)
    }
}

/// Each step in the pieces of one feature, in order, with its bytes.
fn split<'a>(pieces: &[Piece], taken: &'a [Option<Units<'_>>]) -> Allocated<Vec<(u64, &'a [u8])>> {
    let mut all = Vec::new();
    for (steps, units) in pieces.iter().filter_map(|piece| piece.steps.clone()).zip(taken.iter().flatten()) {
        let (each, mut rest) = (units.measure.count / (steps.end - steps.start), &*units.bytes);
        for step in steps {
            let len = units.measure.form.skip(rest, each).expect("the units have been counted");
            all.try_push((step, rest.split_off(..len).expect("they lie within")))?;
        }
    }
    Ok(all)
}

fn put_window<'a>(
    out: &mut Vec<u8>,
    feature: &Feature,
    offsets: &Offsets,
    form: Form,
    copying: Copying,
    mut steps: impl Iterator<Item = &'a [u8]> + Clone,
) -> Allocated {
    let name = feature.name.as_bytes();
    match (form, offsets) {
        // One step of a feature list is a feature.
        (Form::Steps, Offsets::One(_)) => {
            let step = steps.next().and_then(|mut step| proto::field(&mut step).ok());
            let Some((_, FieldValue::Bytes(value))) = step else { return Ok(()) };
            put_head(out, name, Form::Empty, value.len())?;
            copying.append(out, value);
        }
        // The record has one string, which is its one step.
        (Form::Bytes, _) if feature.axis.is_some_and(|axis| !axis.is_raw) => {
            put_head(out, name, Form::Strings, steps.clone().map(|step| proto::field_len(step.len())).sum())?;
            steps.for_each(|step| proto::put_bytes(out, 1, step));
        }
        _ => {
            put_head(out, name, form, steps.clone().map(<[u8]>::len).sum())?;
            steps.for_each(|step| copying.append(out, step));
        }
    }
    Ok(())
}
