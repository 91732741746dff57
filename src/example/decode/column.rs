//! One decoded feature of a batch.

use std::ops::Range;
use std::sync::Arc;

use crate::example::dtype::Numbers;
use crate::example::spec::Spec;

/// One feature of a batch. A cell is one Feature: a record's, or in a feature list a step's.
pub(crate) struct Column<'a> {
    pub values: Values<'a>,
    pub cells: usize,
    /// Where each cell's items start and the last one's end, unless every cell has one item.
    pub offsets: Option<Vec<i64>>,
    /// With partitions, `offsets` count rows, and each of these divides the next level or the items among those.
    pub rows: Vec<Vec<i64>>,
    /// For a feature list, where each record's cells start and the last one's end.
    pub steps: Option<Vec<i64>>,
    /// The cells that are null, in order.
    pub nulls: Vec<usize>,
    /// Each cell's shape, if the spec leaves that open.
    pub shapes: Vec<Vec<usize>>,
}

impl<'a> Column<'a> {
    /// So many cells of one item each.
    pub(crate) fn of(numbers: Numbers, cells: usize) -> Self {
        let (offsets, rows, steps, nulls, shapes) = Default::default();
        Self { values: Values::Numbers(numbers), cells, offsets, rows, steps, nulls, shapes }
    }

    /// The items of some cells.
    pub(crate) fn items(&self, cells: Range<usize>) -> Range<usize> {
        within(self.offsets.as_deref(), cells)
    }

    /// It must have no partitions.
    pub(crate) fn items_of_record(&self, row: usize) -> Range<usize> {
        self.items(within(self.steps.as_deref(), row..row + 1))
    }

    /// Puts what its items decode to in their place. The nulls are then those of `decoded`.
    pub(crate) fn replace_items(&mut self, spec: &Arc<Spec>, decoded: Column<'a>) {
        (self.values, self.nulls) = (Values::Decoded(Arc::clone(spec), Box::new(decoded)), Vec::new());
    }

    /// The memory that it takes beyond its records.
    pub(crate) fn weight(&self) -> usize {
        let values = match &self.values {
            Values::Numbers(numbers) => numbers.bytes().len(),
            Values::Strings(strings) => size_of_val(&**strings),
            Values::Decoded(_, decoded) => decoded.weight(),
        };
        let bounds: usize = self
            .offsets
            .iter()
            .chain(&self.rows)
            .chain(&self.steps)
            .map(|bounds| size_of_val(&**bounds))
            .sum();
        values + bounds + size_of_val(&*self.nulls) + size_of_val(&*self.shapes)
    }
}

pub(crate) enum Values<'a> {
    Numbers(Numbers),
    /// These stay in the records, so a large value is copied only once, into its final object.
    Strings(Vec<&'a [u8]>),
    /// Strings that have been decoded further, such as pictures. Each item is one cell of this column.
    Decoded(Arc<Spec>, Box<Column<'a>>),
}

/// What some rows span, if `offsets` divide the level below among them.
pub(crate) fn within(offsets: Option<&[i64]>, rows: Range<usize>) -> Range<usize> {
    let index = |offset: i64| usize::try_from(offset).expect("an offset counts values in memory");
    offsets.map_or(rows.clone(), |offsets| index(offsets[rows.start])..index(offsets[rows.end]))
}
