//! Records to columns: first the Examples, and then the pictures in them.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use self_cell::self_cell;

use super::step::{Chores, Stepped, halve};
use crate::error::{Error, Printable, Result};
use crate::example::arrow;
use crate::example::decode::{Column, Padded, Schema};
use crate::framer::Run;
use crate::image::{Canvas, Pictures};
use crate::memory::{self, Allocated, TryVec};

/// A `features` dict, compiled.
#[derive(Clone)]
pub(crate) struct Decoder {
    pub schema: Arc<Schema>,
    pub pictures: Option<Arc<Pictures>>,
}

type ColumnList<'a> = Vec<Column<'a>>;

/// What the strings of columns may point into.
pub(crate) struct Sources {
    pub(super) schema: Arc<Schema>,
    pub runs: Vec<Run>,
    /// The columns that these were joined from.
    parts: Vec<OwnedColumns>,
}

self_cell!(
    /// Columns, with the records that their strings point into.
    pub(crate) struct OwnedColumns {
        owner: Sources,
        #[covariant]
        dependent: ColumnList,
    }
);

/// Columns whose pictures are being decoded. Each chore is a part of the canvas.
pub(crate) struct Painting {
    columns: OwnedColumns,
    canvas: Canvas,
}

pub(super) fn padded(runs: &[Run]) -> impl Iterator<Item = Padded<'_>> + Clone {
    runs.iter().flat_map(Run::padded_payloads).map(|(bytes, len)| Padded { bytes, len })
}

impl Decoder {
    pub(crate) fn random_feature(&self) -> Option<&str> {
        self.pictures.as_ref()?.random_feature()
    }

    /// Fails if it needs seeds. Without an epoch, each record would get the same crop every time.
    pub(crate) fn unseeded(&self) -> Result<&Self> {
        let Some(name) = self.random_feature() else { return Ok(self) };
        let reason = format!(
            "feature \"{}\" has a random crop or flip, but only a loader has an epoch to seed it with",
            Printable(name)
        );
        Err(Error::invalid(reason).with_hint("read it through a Loader or a BatchDataset"))
    }

    /// Does it all on this thread, with no seeds. See [`Pictures::decode`] for `between`.
    pub(crate) fn decode<'a>(
        &'a self,
        records: impl Iterator<Item = Padded<'a>> + Clone,
        rows: usize,
        mut between: impl FnMut() -> Result<()>,
    ) -> Stepped<Vec<Column<'a>>> {
        let mut columns = self.schema.decode(records, rows)?;
        self.pictures.iter().try_for_each(|pictures| pictures.decode(&mut columns, rows, &mut between))?;
        Ok(columns)
    }

    pub(crate) fn arrow_schema(&self) -> Result<SchemaRef> {
        arrow::schema_of(
            &self.schema.specs,
            self.decode(std::iter::empty(), 0, || Ok(())).map_err(|(_, error)| error)?,
        )
    }

    /// Decodes the Examples, and leaves their pictures as bytes.
    pub(super) fn columns(&self, runs: Vec<Run>) -> Stepped<OwnedColumns> {
        let rows = runs.iter().map(Run::len).sum();
        let sources = Sources { schema: Arc::clone(&self.schema), runs, parts: Vec::new() };
        OwnedColumns::try_new(sources, |sources| sources.schema.decode(padded(&sources.runs), rows))
    }
}

impl OwnedColumns {
    pub(crate) fn rows(&self) -> usize {
        self.borrow_owner().runs.iter().map(Run::len).sum()
    }

    /// The memory that they take beyond their records.
    pub(super) fn weight(&self) -> usize {
        let all = self.borrow_owner().parts.iter().chain([self]);
        all.flat_map(Self::borrow_dependent).map(Column::weight).sum()
    }

    pub(super) fn join(parts: Vec<Self>) -> Allocated<Self> {
        let mut runs = Vec::new();
        parts.iter().try_for_each(|part| runs.try_extend(part.borrow_owner().runs.iter().cloned()))?;
        let sources = Sources { schema: Arc::clone(&parts[0].borrow_owner().schema), runs, parts };
        Self::try_new(sources, |Sources { schema, parts, .. }| {
            schema.join(&memory::vector(parts.iter().map(|part| &part.borrow_dependent()[..]))?)
        })
    }
}

impl Painting {
    /// See [`Pictures::plan`] for `most_bytes`.
    pub(super) fn new(pictures: &Arc<Pictures>, columns: OwnedColumns, most_bytes: usize) -> Stepped<Self> {
        let (Sources { schema, runs, .. }, mut seeds) = (columns.borrow_owner(), Vec::new());
        let listed = runs.iter().try_for_each(|run| seeds.try_extend(run.seeds()));
        listed.map_err(halve(columns.rows()))?;
        let canvas = pictures.plan(columns.borrow_dependent(), &seeds, most_bytes, &schema.spares)?;
        Ok(Self { columns, canvas })
    }

    pub(super) fn weight(&self) -> usize {
        self.columns.weight() + self.canvas.weight()
    }

    pub(super) fn finish(mut self) -> OwnedColumns {
        self.columns.with_dependent_mut(|_, columns| self.canvas.finish(columns));
        self.columns
    }
}

impl Chores for Painting {
    fn count(&self) -> usize {
        self.canvas.parts()
    }

    fn run(&self, number: usize) -> Stepped<()> {
        self.canvas.paint(self.columns.borrow_dependent(), number)
    }
}
