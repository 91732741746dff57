//! Joins the columns of records that were decoded in parts, on several threads.

use super::{Column, Schema, Values};
use crate::example::dtype::Numbers;
use crate::example::spec::Storage;
use crate::memory::{self, Allocated, TryVec};

impl Schema {
    /// Whether parts give what the whole would. The limit on filled values holds for a whole batch.
    pub(crate) fn can_join(&self) -> bool {
        self.specs.iter().all(|spec| spec.storage != Storage::Tensor && spec.partitions.is_empty())
    }

    pub(crate) fn join<'a>(&self, parts: &[&[Column<'a>]]) -> Allocated<Vec<Column<'a>>> {
        memory::collect(self.specs.iter().enumerate().map(|(index, spec)| {
            let columns = || parts.iter().map(|part| &part[index]);
            let (mut numbers, mut strings) = (Numbers::new(spec.dtype), Vec::new());
            let (mut cells, mut nulls, mut shapes) = (0, Vec::new(), Vec::new());
            let bytes = |column: &Column<'_>| match &column.values {
                Values::Numbers(numbers) => numbers.bytes().len(),
                _ => 0,
            };
            numbers.make_room(columns().map(bytes).sum())?;
            for column in columns() {
                match &column.values {
                    Values::Numbers(more) => numbers.extend_le(more.bytes())?,
                    Values::Strings(more) => strings.try_extend_from_slice(more)?,
                    Values::Decoded(..) => unreachable!("a batch with pictures is never joined"),
                }
                nulls.try_extend(column.nulls.iter().map(|cell| cells + cell))?;
                column.shapes.iter().try_for_each(|shape| shapes.try_push(memory::copy(shape)?))?;
                cells += column.cells;
            }
            Ok(Column {
                values: match parts[0][index].values {
                    Values::Numbers(_) => Values::Numbers(numbers),
                    _ => Values::Strings(strings),
                },
                cells,
                offsets: join_offsets(columns().filter_map(|column| column.offsets.as_deref()))?,
                rows: Vec::new(),
                steps: join_offsets(columns().filter_map(|column| column.steps.as_deref()))?,
                nulls,
                shapes,
            })
        }))
    }
}

/// Each part's offsets start at zero. `None` if there are no parts.
fn join_offsets<'a>(parts: impl Iterator<Item = &'a [i64]>) -> Allocated<Option<Vec<i64>>> {
    let mut all = Vec::new();
    for offsets in parts {
        let before = all.pop().unwrap_or(0);
        all.try_extend(offsets.iter().map(|offset| before + offset))?;
    }
    Ok((!all.is_empty()).then_some(all))
}
