//! The nested rows of a column whose spec has partitions.

use super::tile::Tile;
use crate::error::Printable;
use crate::example::Kind;
use crate::example::filling::Filling;
use crate::example::flaw::Flaw;
use crate::example::message::{Parts, WireValues};
use crate::example::partition::Partition;
use crate::example::spec::Spec;
use crate::memory::TryVec;

#[derive(Default)]
pub(super) struct NestedRows<'a> {
    levels: Vec<PartitionLevel<'a>>,
    ints: WireValues<'a>,
}

struct PartitionLevel<'a> {
    partition: &'a Partition,
    /// The slot of the partition's key, if it has one.
    slot: Option<usize>,
    /// That key's Features in the current record which are yet to be used, last first.
    features: Vec<Parts<'a>>,
    offsets: Vec<i64>,
}

impl<'a> NestedRows<'a> {
    /// `slots` are those of the partitions that have keys.
    pub(super) fn new(spec: &'a Spec, slots: &[usize]) -> Self {
        let mut slots = slots.iter().copied();
        let level = |partition: &'a Partition| {
            let slot = partition.key().and_then(|_| slots.next());
            PartitionLevel { partition, slot, features: Vec::new(), offsets: vec![0] }
        };
        Self { levels: spec.partitions.iter().map(level).collect(), ..Self::default() }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.levels.is_empty()
    }

    /// Finds a record's partitions: one Feature for each, or in a feature list one for each step.
    pub(super) fn start_record(&mut self, tile: &Tile<'a>, row: usize, is_list: bool) -> Result<(), Flaw> {
        for PartitionLevel { slot, features, .. } in &mut self.levels {
            features.clear();
            match slot.map(|slot| tile.value(slot, row)).transpose()?.flatten() {
                Some(list) if is_list => list.steps(|step| Ok::<_, Flaw>(features.try_push(step)?))?,
                feature => features.extend(feature),
            }
            features.reverse();
        }
        Ok(())
    }

    /// Divides the next cell's items, from the inside out, and returns how many outermost rows that gives.
    pub(super) fn divide(&mut self, mut items: usize, filling: &mut Filling) -> Result<usize, Flaw> {
        for PartitionLevel { partition, features, offsets, .. } in self.levels.iter_mut().rev() {
            self.ints.ints.clear();
            if let Some(list) = features.pop().map(|feature| feature.list()).transpose()? {
                match list.kind {
                    None | Some(Kind::Int64) => list.decode(&mut self.ints)?,
                    Some(kind) => {
                        return Err(about(partition, &format!("is stored as {kind}, not as int64")));
                    }
                }
            }
            items = partition.divide(items, &self.ints.ints, offsets, filling)?;
        }
        Ok(items)
    }

    pub(super) fn end_record(&self) -> Result<(), Flaw> {
        let longer = self.levels.iter().find(|level| !level.features.is_empty());
        longer.map_or(Ok(()), |level| Err(about(level.partition, "has more steps than its values")))
    }

    /// Each level's offsets, outermost first.
    pub(super) fn finish(self) -> Vec<Vec<i64>> {
        self.levels.into_iter().map(|level| level.offsets).collect()
    }
}

#[cold]
fn about(partition: &Partition, problem: &str) -> Flaw {
    format!("its row partition \"{}\" {problem}", Printable(partition.key().unwrap_or_default())).into()
}
