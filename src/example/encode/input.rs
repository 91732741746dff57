//! A column to encode, in one form for NumPy, Arrow and Python's own values.

use std::ops::Range;
use std::sync::Arc;

use super::record::Strings;
use crate::error::Problem;
use crate::example::dtype::DType;
use crate::memory::{self, Allocated, NoMemory, TryVec};

/// Memory that some other library may own.
pub(crate) type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Leaves {
    /// There are none, and nothing says what kind they would be.
    Untyped,
    Numbers(DType, SharedBytes),
    Strings(Arc<dyn Strings>),
}

/// How some items divide the items one level down among them.
pub(crate) struct Level {
    pub len: usize,
    pub bounds: Bounds,
    /// Which items are not null, if any is.
    pub present: Option<Vec<bool>>,
}

pub(crate) enum Bounds {
    Stride(usize),
    /// Never decreasing, and one more than there are items.
    Offsets(Vec<usize>),
}

impl Level {
    pub(crate) fn try_clone(&self) -> Allocated<Self> {
        let bounds = match &self.bounds {
            Bounds::Stride(stride) => Bounds::Stride(*stride),
            Bounds::Offsets(offsets) => Bounds::Offsets(memory::copy(offsets)?),
        };
        Ok(Self { len: self.len, bounds, present: self.present.as_deref().map(memory::copy).transpose()? })
    }

    #[inline]
    pub(crate) fn start(&self, index: usize) -> usize {
        match &self.bounds {
            Bounds::Stride(stride) => index * stride,
            Bounds::Offsets(offsets) => offsets[index],
        }
    }

    #[inline]
    pub(crate) fn range(&self, index: usize) -> Range<usize> {
        self.start(index)..self.start(index + 1)
    }

    #[inline]
    pub(crate) fn has(&self, index: usize) -> bool {
        self.present.as_ref().is_none_or(|present| present[index])
    }

    /// The item, if not null, that holds item `inner` of the level below.
    fn holder(&self, inner: usize) -> Option<usize> {
        let index = match &self.bounds {
            Bounds::Stride(stride) => inner.checked_div(*stride)?,
            Bounds::Offsets(offsets) => offsets.partition_point(|start| *start <= inner).checked_sub(1)?,
        };
        (index < self.len && self.has(index)).then_some(index)
    }
}

/// The shape in which each cell's values were given.
pub(crate) enum Shapes {
    /// With `None` for the one dimension that follows from the count.
    Alike(Vec<Option<usize>>),
    Each(Vec<Vec<usize>>),
    /// Not recorded, since no spec needs it.
    Unknown,
}

/// A cell is one Feature: a record's, or in a feature list a step's.
pub(crate) struct Input {
    pub leaves: Leaves,
    pub cells: Level,
    /// For a feature list, each record's cells. A null cell is then a step with no kind.
    pub lists: Option<Level>,
    pub shapes: Shapes,
}

pub(crate) const UNEVEN: &str = "its nested lists differ in length, so they cannot be flattened";
pub(crate) const INNER_NULL: &str = "a list holds a null, which an Example cannot store";

/// Why a column cannot be encoded.
pub(crate) enum Refusal {
    /// What is wrong with it, and in which row if it is one row's fault.
    Unfit(Option<usize>, Problem),
    NoMemory,
}

impl Refusal {
    /// Says which row is at fault.
    pub(crate) fn in_row(row: usize, cause: impl Into<Self>) -> Self {
        match cause.into() {
            Self::Unfit(_, problem) => Self::Unfit(Some(row), problem),
            Self::NoMemory => Self::NoMemory,
        }
    }
}

impl<T: Into<Problem>> From<T> for Refusal {
    fn from(problem: T) -> Self {
        Self::Unfit(None, problem.into())
    }
}

impl From<NoMemory> for Refusal {
    fn from(_: NoMemory) -> Self {
        Self::NoMemory
    }
}

impl Input {
    /// From nested levels, outermost first. The last is that of the leaves, and has a stride of one.
    ///
    /// Unless the caller knows better, variable lists of lists are feature lists, and any other
    /// nesting is flattened.
    pub(crate) fn from_levels(
        leaves: Leaves,
        mut levels: Vec<Level>,
        is_list: Option<bool>,
    ) -> Result<Self, Refusal> {
        let is_variable = |level: &Level| matches!(level.bounds, Bounds::Offsets(_));
        let is_list = is_list.unwrap_or_else(|| levels.len() > 2 && levels[..2].iter().any(is_variable));
        if is_list && levels.len() < 2 {
            return Err("a feature list needs a list of steps in each record".into());
        }
        let lists = is_list.then(|| levels.remove(0));
        let stride =
            |level: &Level| if let Bounds::Stride(stride) = level.bounds { Some(stride) } else { None };
        let dimensions: Vec<_> = levels[..levels.len() - 1].iter().map(stride).collect();
        let is_alike = dimensions.iter().skip(1).all(Option::is_some);
        let mut input = Self { leaves, cells: levels.remove(0), lists, shapes: Shapes::Alike(dimensions) };
        if !is_alike {
            let shape = |cell| input.measure(cell, &levels[..levels.len() - 1]);
            input.shapes = Shapes::Each(memory::collect((0..input.cells.len).map(shape))?);
        }
        levels.iter().try_for_each(|inner| input.flatten(inner))?;
        Ok(input)
    }

    pub(crate) fn rows(&self) -> usize {
        self.lists.as_ref().unwrap_or(&self.cells).len
    }

    /// The row that a cell is written in. Null cells, and those of null rows, have none.
    pub(super) fn row_of_cell(&self, cell: usize) -> Option<usize> {
        self.row_around(cell).filter(|_| self.cells.has(cell))
    }

    /// The same for a leaf. One without a row may hold anything.
    pub(crate) fn row_of_leaf(&self, leaf: usize) -> Option<usize> {
        self.row_of_cell(self.cells.holder(leaf)?)
    }

    pub(super) fn row_around(&self, cell: usize) -> Option<usize> {
        self.lists.as_ref().map_or(Some(cell), |lists| lists.holder(cell))
    }

    pub(super) fn shape_of(&self, cell: usize) -> Option<Vec<usize>> {
        match &self.shapes {
            Shapes::Alike(dimensions) => {
                let known: usize = dimensions.iter().flatten().product();
                let rest = self.cells.range(cell).len().checked_div(known).unwrap_or(0);
                Some(dimensions.iter().map(|dimension| dimension.unwrap_or(rest)).collect())
            }
            Shapes::Each(shapes) => Some(shapes[cell].clone()),
            Shapes::Unknown => None,
        }
    }

    /// The shape of a cell of nested lists, which must be even.
    fn measure(&self, cell: usize, inner: &[Level]) -> Result<Vec<usize>, Refusal> {
        let Some(row) = self.row_of_cell(cell) else { return Ok(Vec::new()) };
        let mut items = self.cells.range(cell);
        let mut shape = vec![items.len()];
        for level in inner {
            let len = items.clone().next().map_or(0, |first| level.range(first).len());
            if items.clone().any(|item| level.range(item).len() != len) {
                return Err(Refusal::in_row(row, UNEVEN));
            }
            shape.push(len);
            items = level.start(items.start)..level.start(items.end);
        }
        Ok(shape)
    }

    /// Makes the cells reach through one more level.
    fn flatten(&mut self, inner: &Level) -> Result<(), Refusal> {
        for cell in inner.present.iter().flat_map(|_| 0..self.cells.len) {
            let items = self.cells.range(cell);
            let nulls = items.clone().filter(|item| !inner.has(*item)).count();
            let Some(row) = self.row_of_cell(cell).filter(|_| nulls > 0) else { continue };
            // A masked array can only say that a row is null by masking all of it.
            if nulls < items.len() || matches!(self.cells.bounds, Bounds::Offsets(_)) {
                return Err(Refusal::in_row(row, INNER_NULL));
            }
            let present = self.cells.present.get_or_insert_default();
            present.try_pad(self.cells.len - present.len(), true)?;
            present[cell] = false;
        }
        self.cells.bounds = match (&self.cells.bounds, &inner.bounds) {
            (_, Bounds::Stride(1)) => return Ok(()),
            (Bounds::Stride(outer), Bounds::Stride(inner)) => Bounds::Stride(outer * inner),
            _ => Bounds::Offsets(memory::vector(
                (0..self.cells.len + 1).map(|cell| inner.start(self.cells.start(cell))),
            )?),
        };
        Ok(())
    }
}
