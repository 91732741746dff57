//! The ways in which TensorFlow's `RaggedFeature` divides one key's values into rows by another's.

use std::str::FromStr;

use super::filling::Filling;
use super::flaw::Flaw;
use crate::error::{Counted, Error, Printable};
use crate::memory::TryVec;

#[derive(Clone, Debug)]
pub(crate) enum Partition {
    /// Every row has this many items, which is not zero.
    Uniform(usize),
    /// A key's integers describe the rows.
    Keyed(RowForm, String),
}

/// What a partition's integers are.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RowForm {
    Lengths,
    /// Where each row starts, and where the last one ends.
    Splits,
    Starts,
    Limits,
    /// For each item, the number of its row.
    Numbers,
}

/// Takes the name of TensorFlow's class.
impl FromStr for RowForm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Ok(match name {
            "RowLengths" => Self::Lengths,
            "RowSplits" => Self::Splits,
            "RowStarts" => Self::Starts,
            "RowLimits" => Self::Limits,
            "ValueRowIds" => Self::Numbers,
            _ => return Err(Error::invalid(format!("unknown row partition \"{}\"", Printable(name)))),
        })
    }
}

impl Partition {
    pub(crate) fn key(&self) -> Option<&str> {
        match self {
            Self::Uniform(_) => None,
            Self::Keyed(_, key) => Some(key),
        }
    }

    /// Divides `items` into rows by the key's `ints`, and appends where each row ends to `offsets`.
    ///
    /// Returns the number of rows. While `filling` is a trial, some of them may be left out of `offsets`.
    pub(super) fn divide(
        &self,
        items: usize,
        ints: &[u64],
        offsets: &mut Vec<i64>,
        filling: &mut Filling,
    ) -> Result<usize, Flaw> {
        let first = *offsets.last().expect("offsets start with zero");
        let mut rows = RowsSoFar { partition: self, offsets, first, items: items as u64, end: 0, count: 0 };
        match (self, ints) {
            (Self::Uniform(len), _) => {
                (1..=items / len).try_for_each(|row| rows.end_at((row * len) as u64))?
            }
            (_, []) => {}
            (Self::Keyed(RowForm::Lengths, _), _) => {
                ints.iter().try_for_each(|len| rows.end_at(rows.end.saturating_add(*len)))?
            }
            (Self::Keyed(RowForm::Limits, _), ends) | (Self::Keyed(RowForm::Splits, _), [0, ends @ ..]) => {
                ends.iter().try_for_each(|end| rows.end_at(*end))?
            }
            (Self::Keyed(RowForm::Starts, _), [0, ends @ ..]) => {
                ends.iter().chain([&(items as u64)]).try_for_each(|end| rows.end_at(*end))?
            }
            (Self::Keyed(RowForm::Numbers, _), _) => {
                for same in ints.chunk_by(|a, b| a == b) {
                    rows.skip_to(same[0], filling)?;
                    rows.end_at(rows.end + same.len() as u64)?;
                }
            }
            _ => return Err(rows.misfit()),
        }
        if rows.end == rows.items { Ok(rows.count) } else { Err(rows.misfit()) }
    }
}

/// One Feature's rows so far.
struct RowsSoFar<'a> {
    partition: &'a Partition,
    offsets: &'a mut Vec<i64>,
    /// The items of earlier Features.
    first: i64,
    items: u64,
    end: u64,
    count: usize,
}

impl RowsSoFar<'_> {
    /// Adds a row. A negative integer comes as a very large one, and so is refused too.
    fn end_at(&mut self, end: u64) -> Result<(), Flaw> {
        if !(self.end..=self.items).contains(&end) {
            return Err(self.misfit());
        }
        (self.end, self.count) = (end, self.count + 1);
        Ok(self.offsets.try_push(self.first + end.cast_signed())?)
    }

    /// Adds the empty rows before row `number`, which nothing in the record stands for.
    fn skip_to(&mut self, number: u64, filling: &mut Filling) -> Result<(), Flaw> {
        let empty =
            isize::try_from(number).ok().and_then(|number| number.cast_unsigned().checked_sub(self.count));
        let empty = empty.ok_or_else(|| self.misfit())?;
        self.offsets.try_pad(filling.admit(empty, size_of::<i64>())?, self.first + self.end.cast_signed())?;
        self.count += empty;
        Ok(())
    }

    #[cold]
    fn misfit(&self) -> Flaw {
        let items = self.items;
        Flaw::from(match self.partition {
            Partition::Uniform(len) => {
                format!("its {} cannot be divided into groups of {len}", Counted(items, "row"))
            }
            Partition::Keyed(_, key) => {
                format!(
                    "the integers under \"{}\" do not divide its {} into rows",
                    Printable(key),
                    Counted(items, "item")
                )
            }
        })
    }
}
