//! The second half of decoding: one feature's values, straight into their final buffers.

use std::mem;

use super::column::{Column, Values};
use super::rows::NestedRows;
use super::scalars::SlotRows;
use super::spot::{ROWS, Spot};
use super::tile::Tile;
use crate::cpu;
use crate::error::{Printable, Problem};
use crate::example::Kind;
use crate::example::dtype::{self, DType, Numbers, with_vector};
use crate::example::filling::Filling;
use crate::example::flaw::Flaw;
use crate::example::message::{Parts, WireValues};
use crate::example::spec::{Extent, Place, Spec, Storage};
use crate::example::tensor::{self, TensorProto};
use crate::example::untyped::NOT_UTF8;
use crate::memory::buffer::{Reusable, Spares};
use crate::memory::{self, Allocated, TryVec};

/// Once a record brings the wire values to this many, they are narrowed, before they leave the cache.
const NARROWED_AT: usize = 1024;

pub(super) struct Builder<'a> {
    spec: &'a Spec,
    width: usize,
    /// Values in the wire's types. If the dtype is another, they move to `numbers` by the end of each tile.
    wire: WireValues<'a>,
    numbers: Numbers,
    cells: usize,
    offsets: Vec<i64>,
    rows: NestedRows<'a>,
    steps: Vec<i64>,
    /// The cells that have no values. Those of a fixed length so far hold zeros.
    blanks: Vec<usize>,
    shapes: Vec<Vec<usize>>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(spec: &'a Spec, partition_slots: &[usize], rows: usize) -> Allocated<Self> {
        let offsets = |is_needed: bool| -> Allocated<_> {
            let mut offsets = memory::with_capacity(if is_needed { rows + 1 } else { 0 })?;
            offsets.extend(is_needed.then_some(0));
            Ok(offsets)
        };
        Ok(Self {
            spec,
            width: spec.width(),
            wire: WireValues::default(),
            numbers: Numbers::new(spec.dtype),
            cells: 0,
            offsets: offsets(spec.extent != Extent::One)?,
            rows: NestedRows::new(spec, partition_slots),
            steps: offsets(spec.is_list())?,
            blanks: Vec::new(),
            shapes: Vec::new(),
        })
    }

    /// Makes room for `rows` records in all: before any is `done` if the spec says how much that is,
    /// and otherwise as if the rest were like those done.
    pub(super) fn reserve(&mut self, done: usize, rows: usize, spares: &Spares<Numbers>) {
        let spec = self.spec;
        let is_known = spec.extent == Extent::One && !spec.is_list();
        if is_known != (done == 0) {
            return;
        }
        let width = self.width * (1 + usize::from(spec.dtype.is_complex()));
        let total = |len: usize| {
            // The scalar path appends a whole tile, however few rows it has.
            let known = width.saturating_mul(rows).saturating_add(if rows > 1 { ROWS } else { 0 });
            len.saturating_mul(rows + rows / 8).checked_div(done).unwrap_or(known)
        };
        match (spec.storage, spec.dtype) {
            (_, DType::Bytes | DType::Str) => {
                drop(self.wire.strings.try_reserve(total(self.wire.strings.len())))
            }
            (Storage::List, DType::I64 | DType::U64) => reserve_from(spares, &mut self.wire.ints, total),
            (Storage::List, DType::F32) => reserve_from(spares, &mut self.wire.floats, total),
            _ => with_vector!(&mut self.numbers, vector => reserve_from(spares, vector, total)),
        }
    }

    /// Appends a slot of the tile. An error comes with its row.
    pub(super) fn append(
        &mut self,
        tile: &Tile<'a>,
        slot: usize,
        filling: &mut Filling,
    ) -> Result<(), (usize, Flaw)> {
        let spec = self.spec;
        let is_scalar = (spec.storage, spec.extent, spec.place, self.width)
            == (Storage::List, Extent::One, Place::Context, 1);
        if !is_scalar {
            tile.prefetch(slot);
        }
        let mut row = 0;
        while row < tile.records.len() {
            // The fast path costs a whole tile's work, however few rows there are.
            if is_scalar && tile.records.len() > 1 {
                let count = self.append_plain_scalars(&tile.records[row..], &tile.spots(slot)[row..]);
                row += count.map_err(|shortage| (row, shortage.into()))?;
            }
            if row < tile.records.len() {
                self.append_any(tile, slot, row, filling).map_err(|flaw| (row, flaw))?;
                if self.wire.ints.len() + self.wire.floats.len() >= NARROWED_AT {
                    self.narrow().map_err(|shortage| (row, shortage.into()))?;
                }
                row += 1;
            }
        }
        self.narrow().map_err(|shortage| (0, shortage.into()))
    }

    /// Moves the wire values to `numbers`, if the dtype is another than theirs.
    fn narrow(&mut self) -> Allocated {
        match (self.spec.dtype, self.spec.dtype.kind()) {
            (DType::I64 | DType::U64 | DType::F32, _) | (_, Kind::Bytes) => Ok(()),
            (_, Kind::Int64) => cpu::vectorized(
                #[inline(always)]
                || self.numbers.extend_ints(self.wire.ints.drain(..)),
            ),
            (_, Kind::Float) => {
                self.numbers.extend_floats(self.wire.floats.drain(..).map(|bits| f32::from_bits(bits).into()))
            }
        }
    }

    pub(super) fn finish(mut self) -> Column<'a> {
        let (spec, width) = (self.spec, self.width);
        let values = if spec.dtype.kind() == Kind::Bytes {
            let mut strings = self.wire.strings;
            for (default, cell) in
                spec.default.iter().flat_map(|default| self.blanks.iter().map(move |cell| (default, cell)))
            {
                strings[cell * width..]
                    .iter_mut()
                    .zip(default)
                    .for_each(|(string, default)| *string = default);
            }
            Values::Strings(strings)
        } else {
            let mut numbers = match (spec.storage, spec.dtype) {
                (Storage::List, DType::I64 | DType::U64) => Numbers::Of64(self.wire.ints),
                (Storage::List, DType::F32) => Numbers::Of32(self.wire.floats),
                _ => self.numbers,
            };
            if let Some([default]) =
                spec.default.as_deref().filter(|default| default[0].iter().any(|byte| *byte != 0))
            {
                let bytes = numbers.bytes_mut();
                self.blanks
                    .iter()
                    .for_each(|cell| bytes[cell * default.len()..][..default.len()].copy_from_slice(default));
            }
            numbers.trim();
            Values::Numbers(numbers)
        };
        Column {
            values,
            cells: self.cells,
            offsets: (spec.extent != Extent::One).then_some(self.offsets),
            rows: self.rows.finish(),
            steps: spec.is_list().then_some(self.steps),
            nulls: if spec.nullable { mem::take(&mut self.blanks) } else { Vec::new() },
            shapes: self.shapes,
        }
    }

    /// Takes rows up to the first that needs the general path, and returns how many.
    #[inline]
    fn append_plain_scalars(&mut self, records: &[&'a [u8]], spots: &[Spot]) -> Allocated<usize> {
        let dtype = self.spec.dtype;
        // The loops below cannot report a shortage.
        let blanks = self.spec.is_optional().then(|| self.blanks.make_room(ROWS)).transpose()?;
        let rows = SlotRows { records, spots, blanks: blanks.map(|()| (&mut self.blanks, self.cells)) };
        let count = match dtype.kind() {
            Kind::Float if dtype != DType::F16 => {
                self.wire.floats.make_room(ROWS)?;
                cpu::vectorized(
                    #[inline(always)]
                    || rows.floats(&mut self.wire.floats),
                )
            }
            Kind::Int64 => {
                self.wire.ints.make_room(ROWS)?;
                cpu::vectorized(
                    #[inline(always)]
                    || rows.ints(dtype.int_range(), &mut self.wire.ints),
                )
            }
            _ => 0,
        };
        self.cells += count;
        Ok(count)
    }

    fn append_any(
        &mut self,
        tile: &Tile<'a>,
        slot: usize,
        row: usize,
        filling: &mut Filling,
    ) -> Result<(), Flaw> {
        if !self.rows.is_empty() {
            self.rows.start_record(tile, row, self.spec.is_list())?;
        }
        let value = tile.value(slot, row)?;
        match (self.spec.place, &value) {
            (Place::Context, value) => return self.append_cell(value.as_ref(), filling),
            (Place::List { required: true }, None) => {
                return Err("the record has no such feature list".to_owned().into());
            }
            (Place::List { .. }, None) => {}
            (Place::List { .. }, Some(list)) => list.steps(|step| self.append_cell(Some(&step), filling))?,
        }
        self.rows.end_record()?;
        Ok(self.steps.try_push(self.cells as i64)?)
    }

    fn append_cell(&mut self, feature: Option<&Parts<'a>>, filling: &mut Filling) -> Result<(), Flaw> {
        let (spec, kind) = (self.spec, self.spec.kind());
        let start = self.wire.len(kind);
        let found = match feature {
            Some(feature) => feature.decode(Some(kind), &mut self.wire)?,
            None => None,
        };
        match found {
            Some(found) if found == kind => {}
            Some(found) => return Err(self.wrong_kind(found).into()),
            None if spec.nullable && spec.extent == Extent::Many => self.blanks.try_push(self.cells)?,
            None if spec.is_optional() => {}
            None => return Err(self.absence(feature.is_some()).into()),
        }
        let mut count = self.wire.len(kind) - start;
        if spec.storage != Storage::List {
            count = self.unpack(start, filling)?;
        } else if count == 0 && spec.extent == Extent::One && (found.is_none() || spec.nullable) {
            return Ok(self.append_blank()?);
        } else {
            self.check_values(start)?;
        }
        if count != self.width || spec.extent == Extent::Any {
            spec.check_count(count)?;
        }
        if let Some(last) = self.offsets.last() {
            let items = if self.width == 1 { count } else { count / self.width };
            let items = if self.rows.is_empty() { items } else { self.rows.divide(items, filling)? };
            self.offsets.try_push(last + items as i64)?;
        }
        self.cells += 1;
        Ok(())
    }

    fn append_blank(&mut self) -> Allocated {
        match self.spec.kind() {
            Kind::Bytes => self.wire.strings.try_pad(self.width, &[])?,
            Kind::Float => self.wire.floats.try_pad(self.width, 0)?,
            Kind::Int64 => self.wire.ints.try_pad(self.width, 0)?,
        }
        self.blanks.try_push(self.cells)?;
        self.cells += 1;
        Ok(())
    }

    /// Checks that the dtype can hold the wire values from `start` on.
    #[inline]
    fn check_values(&self, start: usize) -> Result<(), Problem> {
        let dtype = self.spec.dtype;
        let unfit = |value: &dyn std::fmt::Display| {
            Err(Problem::hinted(format!("it holds {value}, which {dtype} cannot"), "ask for a wider dtype"))
        };
        match dtype {
            DType::I64 | DType::U64 | DType::F32 | DType::F64 | DType::Bytes => Ok(()),
            DType::Str if self.wire.strings[start..].iter().all(|bytes| str::from_utf8(bytes).is_ok()) => {
                Ok(())
            }
            DType::Str => Err(Problem::hinted(NOT_UTF8, "ask for bytes")),
            DType::F16 => {
                let mut floats = self.wire.floats[start..].iter().map(|bits| f32::from_bits(*bits));
                floats
                    .find(|float| dtype::overflows((*float).into(), dtype))
                    .map_or(Ok(()), |float| unfit(&float))
            }
            _ => {
                let (least, most) = dtype.int_range();
                let ints = self.wire.ints[start..].iter().map(|int| int.cast_signed());
                // Each range is a power of two, so one pass without branches clears the usual case.
                let bits = cpu::vectorized(
                    #[inline(always)]
                    || ints.clone().fold(0, |bits, int| bits | int.wrapping_sub(least)),
                );
                if bits & !(most - least) == 0 {
                    return Ok(());
                }
                ints.into_iter().find(|int| !(least..=most).contains(int)).map_or(Ok(()), |int| unfit(&int))
            }
        }
    }

    /// Replaces the one bytes value at `start` by the values inside it, and counts them.
    fn unpack(&mut self, start: usize, filling: &mut Filling) -> Result<usize, Flaw> {
        let (spec, dtype) = (self.spec, self.spec.dtype);
        let [bytes] = self.wire.strings[start..] else {
            return Err(format!(
                "one bytes value was expected, but there are {}",
                self.wire.strings.len() - start
            )
            .into());
        };
        self.wire.strings.truncate(start);
        if let Storage::Marks(mark) = spec.storage {
            mark.append(bytes, self.width, &mut self.numbers)?;
            return Ok(self.width);
        }
        if spec.storage == Storage::Raw {
            if !bytes.len().is_multiple_of(dtype.size()) {
                return Err(
                    format!("its {} bytes are not a whole number of {dtype} values", bytes.len()).into()
                );
            }
            tensor::extend_raw(dtype, bytes, &mut self.numbers)?;
            let count = bytes.len() / dtype.size();
            self.note_shape(|| spec.shape_for(count))?;
            return Ok(count);
        }
        let tensor = TensorProto::parse(bytes)?;
        tensor.check_dtype(dtype)?;
        spec.check_shape(&tensor.shape)?;
        if dtype.kind() == Kind::Bytes {
            tensor.strings(&mut self.wire.strings, filling)?;
            self.check_values(start)?;
        } else {
            tensor.numbers(dtype, &mut self.numbers, filling)?;
        }
        let count = tensor.len();
        self.note_shape(|| tensor.shape)?;
        Ok(count)
    }

    fn note_shape(&mut self, shape: impl FnOnce() -> Vec<usize>) -> Allocated {
        if self.spec.extent == Extent::Any {
            memory::check()?;
            self.shapes.try_push(shape())?;
        }
        Ok(())
    }

    #[cold]
    fn wrong_kind(&self, found: Kind) -> String {
        let (wanted, dtype) = (self.spec.kind(), self.spec.dtype);
        match &self.spec.origin {
            Some(origin) => {
                format!("it is {found} here, but {wanted} in {}", Printable(origin))
            }
            None if self.spec.storage == Storage::List => {
                format!("{dtype} was asked for, but it is stored as {found}")
            }
            None => format!("a bytes value holding {dtype} was asked for, but it is stored as {found}"),
        }
    }

    #[cold]
    fn absence(&self, has_key: bool) -> Problem {
        let problem =
            if has_key { "it is stored with no type and no values" } else { "the record has no such key" };
        match self.spec.storage {
            _ if self.spec.holds_pictures => Problem::hinted(problem, "give its spec nullable=True"),
            Storage::List => Problem::hinted(
                problem,
                "check the name, or if it may be absent, give its spec a default or nullable=True",
            ),
            _ => problem.into(),
        }
    }
}

/// Makes room in `vector` for the `total` that follows from its length. That only saves copying later,
/// so it may fail.
fn reserve_from<T: bytemuck::Pod>(
    spares: &Spares<Numbers>,
    vector: &mut Vec<T>,
    total: impl Fn(usize) -> usize,
) {
    let len = total(vector.len());
    let bytes = len.saturating_mul(size_of::<T>());
    let sizes = bytes..=bytes.saturating_add(bytes / 4);
    if len > vector.capacity()
        && bytes >= Numbers::LEAST
        && let Some(spare) =
            spares.take(|spare| spare.width() == size_of::<T>() && sizes.contains(&spare.capacity()))
        && let Some(mut spare) = with_vector!(spare, spare => bytemuck::try_cast_vec(spare).ok())
    {
        spare.clone_from(vector);
        *vector = spare;
    }
    let _ = vector.try_reserve_exact(len.saturating_sub(vector.len()));
}
