//! Decodes records into typed columns, and never looks inside a key that nobody asked for.

mod builder;
mod column;
mod expected;
mod join;
mod keys;
mod lockstep;
mod plain;
mod rows;
mod scalars;
mod slim;
mod spot;
mod tile;

use std::collections::HashMap;

use super::dtype::Numbers;
use super::filling::Filling;
use super::message;
use super::spec::{Extent, Spec};
use crate::error::{Error, ErrorKind, Printable, Problem};
use crate::memory::{self, buffer::Spares};
use builder::Builder;
pub(crate) use column::{Column, Values, within};
use keys::Keys;
pub(crate) use spot::ROWS;
use tile::Tile;

const INFERRED: &str = "the features were inferred from a sample, so pass features=, \
                        for instance from infer_features(source, sample_bytes=None)";

/// A record at the start of a longer slice. The more follows it, the more can be loaded a word at a time.
#[derive(Clone, Copy)]
pub(crate) struct Padded<'a> {
    pub bytes: &'a [u8],
    pub len: usize,
}

/// Specs, compiled once for all the batches of a reader.
pub(crate) struct Schema {
    pub specs: Vec<Spec>,
    /// The slots in a tile of each spec's keys. Specs of one key share a slot.
    slots: Vec<Vec<usize>>,
    context: Keys,
    lists: Keys,
    /// Whether the specs came from a sample, which errors then mention.
    is_inferred: bool,
    /// Whether a key without a spec is an error.
    is_exhaustive: bool,
    /// About the bytes that a record gives in the columns, even if it has none of their keys.
    pub least_record_weight: usize,
    /// The large columns that the caller has finished with.
    pub spares: Spares<Numbers>,
}

impl Schema {
    pub(crate) fn new(specs: Vec<Spec>, is_inferred: bool, is_exhaustive: bool) -> Self {
        let distinct = |is_list: bool| {
            let mut keys: Vec<_> =
                specs.iter().filter(|spec| spec.is_list() == is_list).flat_map(Spec::keys).collect();
            keys.sort_unstable();
            keys.dedup();
            keys
        };
        let (context, lists) = (distinct(false), distinct(true));
        let keys = context.iter().map(|key| (false, *key)).chain(lists.iter().map(|key| (true, *key)));
        let slot_of: HashMap<_, _> = keys.zip(0..).collect();
        let least_values =
            |spec: &Spec| if spec.extent == Extent::One && !spec.is_list() { spec.width() } else { 1 };
        Self {
            least_record_weight: specs
                .iter()
                .map(least_values)
                .fold(0, usize::saturating_add)
                .saturating_mul(8),
            slots: specs
                .iter()
                .map(|spec| spec.keys().map(|key| slot_of[&(spec.is_list(), key)]).collect())
                .collect(),
            context: Keys::new(&context),
            lists: Keys::new(&lists),
            specs,
            is_inferred,
            is_exhaustive,
            spares: Spares::default(),
        }
    }

    /// Decodes `rows` records into a column for each spec. An error is that of the first record that
    /// has one, and comes with its index.
    pub(crate) fn decode<'a>(
        &'a self,
        records: impl Iterator<Item = Padded<'a>> + Clone,
        rows: usize,
    ) -> Result<Vec<Column<'a>>, (usize, Error)> {
        let mut filling = Filling::trial();
        loop {
            let builders = self.build(records.clone(), rows, &mut filling)?;
            if !std::mem::take(&mut filling).has_left_out() {
                return Ok(builders.into_iter().map(Builder::finish).collect());
            }
        }
    }

    fn build<'a>(
        &'a self,
        mut records: impl Iterator<Item = Padded<'a>>,
        rows: usize,
        filling: &mut Filling,
    ) -> Result<Vec<Builder<'a>>, (usize, Error)> {
        let builders =
            self.specs.iter().zip(&self.slots).map(|(spec, slots)| Builder::new(spec, &slots[1..], rows));
        let mut builders = memory::collect(builders).map_err(|shortage| (rows / 2, shortage.into()))?;
        let mut tile = Tile::new(self).map_err(|shortage| (0, shortage.into()))?;
        for first in (0..rows).step_by(ROWS) {
            if first <= ROWS {
                builders.iter_mut().for_each(|builder| builder.reserve(first, rows, &self.spares));
            }
            let mut failure = tile.fill(&mut records).err();
            for ((builder, spec), slots) in builders.iter_mut().zip(&self.specs).zip(&self.slots) {
                if let Err((row, flaw)) = builder.append(&tile, slots[0], filling) {
                    // Only an earlier record can take this error's place.
                    tile.records.truncate(row);
                    failure = Some(flaw.into_error(
                        |cause| message::unparsed_feature(&spec.name, cause),
                        |problem| self.unfit(spec, problem),
                    ));
                }
            }
            if let Some(error) = failure {
                return Err((first + tile.records.len(), error));
            }
        }
        Ok(builders)
    }

    #[cold]
    fn unfit(&self, spec: &Spec, problem: Problem) -> Error {
        let error = problem.into_error(|mut reason| {
            if spec.key != spec.name {
                reason = format!("under the key \"{}\", {reason}", Printable(&spec.key));
            }
            ErrorKind::Conversion { feature: spec.name.clone(), reason }
        });
        if self.is_inferred { error.with_hint(INFERRED) } else { error }
    }
}
