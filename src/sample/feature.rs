//! A feature that samples are cut from, and how many steps it has in a record.

use std::ops::Range;

use crate::error::{Counted, Error, ErrorKind, Result, excerpt};
use crate::example::Kind;
use crate::example::spec::misplacement;
use crate::example::units::{self, Form, Key, Measure};
use crate::index::{self, values::ValueIndex};
use crate::memory::{self, TryVec};
use crate::shuffle::Stretches;

#[derive(PartialEq)]
pub(crate) struct Feature {
    /// Its key in a sample, and its name in errors.
    pub name: String,
    /// Its key in a record.
    pub key: String,
    pub is_list: bool,
    /// `None` if it is only ever taken whole.
    pub axis: Option<Axis>,
}

/// How a feature's values make steps.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Axis {
    /// The kind of list on the wire. It is of no account for a feature list.
    pub kind: Kind,
    /// Whether the values are the bytes of one string.
    pub is_raw: bool,
    /// The number of steps, if the spec gives it.
    pub steps: Option<u64>,
    /// The values in a step. It is not zero.
    pub width: u64,
    /// Whether a step may have any multiple of those. The number of steps is then given.
    pub is_open: bool,
    /// Whether a record without the feature has no steps, and is not an error.
    pub is_optional: bool,
}

impl Feature {
    pub(crate) fn key(&self) -> Key<'_> {
        Key { name: self.key.as_bytes(), is_list: self.is_list }
    }

    /// Which units make some steps, or with `None` the whole feature.
    pub(crate) fn units(&self, measure: Option<Measure>, steps: Option<&Range<u64>>) -> Result<Range<u64>> {
        if measure.is_some_and(|measure| measure.form == Form::Malformed) {
            return Err(units::malformed(&self.name));
        }
        let count = measure.map_or(0, |measure| measure.count);
        let Some(steps) = steps else { return Ok(0..count) };
        match self.steps(measure) {
            Ok(total) if steps.end <= total => Ok(steps.start * (count / total)..steps.end * (count / total)),
            _ => Err(self.changed()),
        }
    }

    /// The error for a feature that is not as the value index says.
    #[cold]
    pub(crate) fn changed(&self) -> Error {
        index::invalid(format!(
            "feature {:?} is not as it was when its values were indexed",
            excerpt(&self.name)
        ))
        .with_hint("if the file has changed, build its indexes again")
    }

    #[inline]
    fn steps(&self, measure: Option<Measure>) -> Result<u64> {
        let axis = self.axis.expect("only a feature with an axis has steps");
        let values = match measure {
            None | Some(Measure { form: Form::Empty, .. }) if axis.is_optional => 0,
            None | Some(Measure { form: Form::Empty, .. }) => {
                return Err(self.unfit("it is missing".to_owned()));
            }
            Some(Measure { form: Form::Malformed, .. }) => return Err(units::malformed(&self.name)),
            Some(Measure { form: Form::Steps, count }) => count,
            Some(Measure { form, .. }) if form.kind() != Some(axis.kind) => {
                let found = form.kind().map_or("nothing", Kind::name);
                return Err(
                    self.unfit(format!("its spec needs a list of {}, but the record has {found}", axis.kind))
                );
            }
            Some(Measure { form: Form::Strings, count }) if axis.is_raw => {
                return Err(self.unfit(format!("a Raw is one bytes value, but there are {count}")));
            }
            Some(Measure { form: Form::Bytes, .. }) if !axis.is_raw => 1,
            Some(Measure { count, .. }) => count,
        };
        let wanted = axis.width.saturating_mul(axis.steps.unwrap_or(1));
        let is_multiple = axis.is_open || axis.steps.is_none();
        if values == wanted || (is_multiple && (wanted == 1 || values.is_multiple_of(wanted))) {
            return Ok(axis.steps.unwrap_or(if axis.width == 1 { values } else { values / axis.width }));
        }
        let (multiple, unit) =
            (if is_multiple { "a multiple of " } else { "" }, if axis.is_raw { "byte" } else { "value" });
        let wanted = Counted(wanted, unit);
        Err(self.unfit(format!("its shape takes {multiple}{wanted}, but the record has {values}")))
    }

    #[cold]
    fn unfit(&self, reason: String) -> Error {
        ErrorKind::Conversion { feature: excerpt(&self.name), reason }.into()
    }
}

/// The steps of some of a shard's records, in which all the features must agree. `unit` names one in errors.
pub(crate) fn count_steps(
    index: &ValueIndex,
    records: &Stretches,
    features: &[Feature],
    unit: &str,
) -> Result<Vec<u64>> {
    let place = |record: u64| usize::try_from(record).unwrap_or(usize::MAX);
    let (mut counts, mut measures) = (Vec::new(), memory::with_capacity(place(index.records))?);
    for (number, feature) in features.iter().enumerate() {
        measures.clear();
        measures.resize(place(index.records), None);
        if let Some(key) = index.find(feature.key()) {
            index.measures(key, |record, measure| measures[place(record)] = Some(measure))?;
        }
        let mut misplaced = Vec::new();
        let advice = misplacement(&feature.name, feature.is_list);
        if let Some(key) = advice.and_then(|_| index.find(Key { is_list: !feature.is_list, ..feature.key() }))
        {
            misplaced.try_pad(measures.len(), false)?;
            index.measures(key, |record, _| misplaced[place(record)] = measures[place(record)].is_none())?;
        }
        for (row, record) in records.ranges().flatten().enumerate() {
            if let Some((reason, hint)) = advice.filter(|_| misplaced.get(place(record)) == Some(&true)) {
                return Err(feature.unfit(reason.to_owned()).with_hint(hint).in_record(record));
            }
            let count = feature.steps(measures[place(record)]).map_err(|error| error.in_record(record))?;
            if number == 0 {
                counts.try_push(count)?;
            } else if count != counts[row] {
                let (first, expected) = (excerpt(&features[0].name), counts[row]);
                let reason = format!("it has {}, but {first:?} has {expected}", Counted(count, unit));
                return Err(feature.unfit(reason).in_record(record));
            }
        }
    }
    Ok(counts)
}
