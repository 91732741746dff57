//! Turns the columns of a batch that hold encoded pictures into columns of pixels.
//!
//! [`Pictures::plan`] allocates the arrays and gives each picture its place. Any threads may then paint
//! the parts of that [`Canvas`], and [`Canvas::finish`] puts the arrays into the columns.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use self_cell::{MutBorrow, self_cell};

use super::framing::Framing;
use super::render::{self, Choice, Workspace};
use super::{Failure, ImageSpec, Size};
use crate::checksum::MaskedCrc;
use crate::error::Error;
use crate::example::decode::{Column, Values};
use crate::example::dtype::{DType, Numbers, with_vector};
use crate::example::spec::{Extent, Spec};
use crate::memory::buffer::{Reusable, Spares};
use crate::memory::{self, Allocated, NoMemory, TryVec};
use crate::shuffle::derive;

/// A part of a canvas has about this many encoded bytes, or sixteen times as many decoded ones.
/// That takes a few hundred microseconds, beside which handing it to a thread costs little.
const PART_BYTES: usize = 32 << 10;

/// An error comes with the index of its record.
type Outcome<T = ()> = Result<T, (usize, Error)>;

/// The features of a schema that are pictures. The schema itself decodes them as bytes.
pub(crate) struct Pictures {
    features: Vec<Feature>,
    /// For each group, the spec of the column that tells its crops.
    groups: Vec<Arc<Spec>>,
    /// The decoded bytes that every record gives.
    pub least_record_weight: usize,
    workspaces: Spares<Workspace>,
}

struct Feature {
    column: usize,
    image: ImageSpec,
    /// It describes the decoded pictures, each as one cell.
    cells: Arc<Spec>,
    group: Option<usize>,
    /// What sets its draws apart from those of other features and groups.
    key: u64,
}

impl Feature {
    /// Places a failure at a record, and at one of its pictures if it has several.
    #[cold]
    fn blame(&self, mut failure: Failure, column: &Column<'_>, row: usize, item: usize) -> (usize, Error) {
        let items = column.items_of_record(row);
        if let (Failure::Unfit(problem), 2..) = (&mut failure, items.len()) {
            problem.reason = format!("frame {}: {}", item - items.start, problem.reason);
        }
        (row, failure.into_error(&self.cells.name))
    }
}

impl Pictures {
    /// Each picture comes with its index in `specs`. The members of a group must agree on their crop and flip.
    pub(crate) fn new(specs: &[Spec], images: Vec<(usize, ImageSpec)>) -> Self {
        let (mut groups, mut least_record_weight) = (Vec::<Arc<Spec>>::new(), 0_usize);
        let feature = |(column, image): (usize, ImageSpec)| {
            let stored = &specs[column];
            let cells =
                Spec { nullable: image.nullable, ..Spec::plain(&stored.name, image.dtype(), image.shape()) };
            if stored.extent == Extent::One && !stored.is_list() {
                least_record_weight = least_record_weight.saturating_add(cells.width() * cells.dtype.size());
            }
            let group = image.group.as_ref().map(|name| {
                groups.iter().position(|group| group.name == *name).unwrap_or_else(|| {
                    groups.push(Arc::new(Spec::plain(name, DType::F32, Some(vec![5]))));
                    groups.len() - 1
                })
            });
            let name = image.group.as_ref().unwrap_or(&stored.name);
            let key = derive(MaskedCrc::of(name.as_bytes()).get().into(), group.is_some().into());
            Feature { column, image, cells: Arc::new(cells), group, key }
        };
        let features = images.into_iter().map(feature).collect();
        Self { features, groups, least_record_weight, workspaces: Spares::default() }
    }

    /// The name of a feature whose pixels depend on a seed, if there is one.
    pub(crate) fn random_feature(&self) -> Option<&str> {
        self.features.iter().find(|feature| feature.image.is_random()).map(|feature| &*feature.cells.name)
    }

    /// Prepares the pictures of some records, of which each has a seed.
    ///
    /// If several records would give over `most_bytes`, it reports a shortage at the first that does not fit.
    pub(crate) fn plan(
        self: &Arc<Self>,
        columns: &[Column<'_>],
        seeds: &[u64],
        most_bytes: usize,
        spares: &Spares<Numbers>,
    ) -> Outcome<Canvas> {
        let mut layout = Layout::new(self);
        for (row, seed) in seeds.iter().enumerate() {
            self.features.iter().enumerate().try_for_each(|(number, feature)| {
                let column = &columns[feature.column];
                layout.add(number, feature, column, row, *seed).map_err(|failure| {
                    let item = layout.outputs[number].0.cells;
                    feature.blame(failure, column, row, item)
                })
            })?;
            layout.end_record().map_err(|shortage| (row, shortage.into()))?;
            if row > 0 && layout.bytes > most_bytes {
                return Err((row, NoMemory.into()));
            }
        }
        Canvas::new(Arc::clone(self), layout, spares).map_err(|shortage| (seeds.len() / 2, shortage.into()))
    }

    /// Decodes the pictures of `rows` records on this thread. None may be random.
    ///
    /// `between` is called now and then, and can stop it.
    pub(crate) fn decode(
        self: &Arc<Self>,
        columns: &mut Vec<Column<'_>>,
        rows: usize,
        between: &mut dyn FnMut() -> Result<(), Error>,
    ) -> Outcome {
        let seeds = memory::zeroed(rows).map_err(|shortage| (0, shortage.into()))?;
        let canvas = self.plan(columns, &seeds, usize::MAX, &Spares::default())?;
        for part in 0..canvas.parts() {
            between().map_err(|error| (0, error))?;
            canvas.paint(columns, part)?;
        }
        canvas.finish(columns);
        Ok(())
    }
}

/// One picture.
struct Slot {
    row: usize,
    feature: usize,
    /// Its index among the values of its column.
    item: usize,
    choice: Choice,
    /// How many values it decodes to.
    len: usize,
}

/// Where each picture goes, record by record.
struct Layout {
    slots: Vec<Slot>,
    /// The slot at which each part starts, and how much more the last part takes.
    part_starts: Vec<usize>,
    room_in_part: usize,
    /// For each feature, its column without the pixels, and how many values those will be.
    outputs: Vec<(Column<'static>, usize)>,
    /// For each group, the current record's framing once it is chosen, and those of the records before.
    groups: Vec<(Option<Framing>, Vec<u32>)>,
    bytes: usize,
}

impl Layout {
    fn new(pictures: &Pictures) -> Self {
        let output = |feature: &Feature| {
            let offsets = (feature.cells.extent == Extent::Any).then(|| vec![0]);
            (Column { offsets, ..Column::of(Numbers::default(), 0) }, 0)
        };
        Self {
            slots: Vec::new(),
            part_starts: Vec::new(),
            room_in_part: 0,
            outputs: pictures.features.iter().map(output).collect(),
            groups: vec![(None, Vec::new()); pictures.groups.len()],
            bytes: 0,
        }
    }

    /// Takes one record's pictures of one feature.
    fn add(
        &mut self,
        number: usize,
        feature: &Feature,
        column: &Column<'_>,
        row: usize,
        seed: u64,
    ) -> Result<(), Failure> {
        let (image, seed) = (&feature.image, derive(seed, feature.key));
        for item in column.items_of_record(row) {
            let data = encoded(column)[item];
            let is_null = image.nullable && data.is_empty();
            let choice = match feature.group.map(|group| &mut self.groups[group].0) {
                Some(Some(framing)) => Choice::Shared(*framing),
                Some(open) if !is_null => {
                    Choice::Shared(*open.insert(Framing::draw(image, render::open(image, data)?.size, seed)))
                }
                _ => Choice::Seeded(seed),
            };
            let (output, values) = &mut self.outputs[number];
            let mut len = feature.cells.width();
            if let Some(offsets) = &mut output.offsets {
                let shape = if is_null { vec![0] } else { render::shape_of(image, data)? };
                len = shape.iter().product();
                offsets.try_push((*values + len) as i64)?;
                memory::check().and_then(|()| output.shapes.try_push(shape))?;
            }
            if is_null {
                output.nulls.try_push(item)?;
            }
            (output.cells, *values) = (output.cells + 1, values.saturating_add(len));
            self.bytes = self.bytes.saturating_add(len * image.dtype().size());
            if self.room_in_part == 0 {
                self.part_starts.try_push(self.slots.len())?;
                self.room_in_part = PART_BYTES;
            }
            self.room_in_part = self.room_in_part.saturating_sub(data.len().max(len / 16));
            self.slots.try_push(Slot { row, feature: number, item, choice, len })?;
        }
        Ok(())
    }

    fn end_record(&mut self) -> Allocated {
        self.groups.iter_mut().try_for_each(|(framing, fractions)| {
            let framing = framing.take().unwrap_or(Framing::whole(Size { height: 1, width: 1 }));
            fractions.try_extend_from_slice(&framing.fractions().map(f32::to_bits))
        })
    }
}

fn encoded<'c, 'a>(column: &'c Column<'a>) -> &'c [&'a [u8]] {
    match &column.values {
        Values::Strings(strings) => strings,
        _ => unreachable!("pictures are stored as bytes"),
    }
}

/// Each slot's part of its array. Only one thread ever asks for it, so the locks are never waited for.
type Places<'a> = Vec<Mutex<&'a mut [u8]>>;

self_cell!(
    struct Arrays {
        owner: MutBorrow<Vec<Numbers>>,
        #[not_covariant]
        dependent: Places,
    }
);

/// The arrays of a batch, while its pictures are written into them.
pub(crate) struct Canvas {
    pictures: Arc<Pictures>,
    layout: Layout,
    arrays: Arrays,
}

impl Canvas {
    fn new(pictures: Arc<Pictures>, layout: Layout, spares: &Spares<Numbers>) -> Allocated<Self> {
        let dtype = |feature: usize| pictures.features[feature].image.dtype();
        let sizes = layout.outputs.iter().enumerate();
        let arrays = memory::collect(sizes.map(|(feature, (_, len))| array(dtype(feature), *len, spares)))?;
        let arrays = Arrays::try_new(MutBorrow::new(arrays), |arrays| {
            let mut rests: Vec<_> = arrays.borrow_mut().iter_mut().map(Numbers::bytes_mut).collect();
            memory::vector(layout.slots.iter().map(|slot| {
                let place = rests[slot.feature].split_off_mut(..slot.len * dtype(slot.feature).size());
                Mutex::new(place.expect("the array has room for all its slots"))
            }))
        })?;
        Ok(Self { pictures, layout, arrays })
    }

    /// The memory of its arrays.
    pub(crate) fn weight(&self) -> usize {
        self.layout.bytes
    }

    /// Parts are in the order of the records.
    pub(crate) fn parts(&self) -> usize {
        self.layout.part_starts.len()
    }

    /// `columns` must be those that it was planned for.
    pub(crate) fn paint(&self, columns: &[Column<'_>], part: usize) -> Outcome {
        let spares = &self.pictures.workspaces;
        let mut workspace = spares.adopt(spares.take(|_| true).unwrap_or_default());
        self.slots_of(part).try_for_each(|index| {
            let Slot { row, feature, item, choice, .. } = self.layout.slots[index];
            let feature @ Feature { column, image, .. } = &self.pictures.features[feature];
            let painted = self.arrays.with_dependent(|_, places| {
                let mut place = places[index].lock().unwrap_or_else(PoisonError::into_inner);
                match encoded(&columns[*column])[item] {
                    [] if image.nullable => place.fill(0),
                    data => render::render(image, data, choice, &mut place, &mut workspace)?,
                }
                Ok(())
            });
            painted.map_err(|failure| feature.blame(failure, &columns[*column], row, item))
        })
    }

    /// Replaces the encoded values once every part is painted, and appends a column for each group.
    pub(crate) fn finish(self, columns: &mut Vec<Column<'_>>) {
        let outputs = self.layout.outputs.into_iter().zip(self.arrays.into_owner().into_inner());
        for (feature, ((output, _), pixels)) in self.pictures.features.iter().zip(outputs) {
            let output = Column { values: Values::Numbers(pixels), ..output };
            columns[feature.column].replace_items(&feature.cells, output);
        }
        for (spec, (_, fractions)) in self.pictures.groups.iter().zip(self.layout.groups) {
            let rows = fractions.len() / spec.width();
            let mut column = Column::of(Numbers::default(), rows);
            column.replace_items(spec, Column::of(Numbers::Of32(fractions), rows));
            columns.push(column);
        }
    }

    fn slots_of(&self, part: usize) -> Range<usize> {
        let starts = &self.layout.part_starts;
        starts[part]..starts.get(part + 1).copied().unwrap_or(self.layout.slots.len())
    }
}

/// An array to overwrite. One that an earlier batch has left costs no page faults.
fn array(dtype: DType, len: usize, spares: &Spares<Numbers>) -> Allocated<Numbers> {
    let bytes = len.saturating_mul(dtype.size());
    let fits = |spare: &Numbers| {
        spare.width() == dtype.size() && (bytes..=bytes.saturating_add(bytes / 4)).contains(&spare.capacity())
    };
    let Some(mut spare) = spares.take(fits) else { return Numbers::zeroed(dtype, len) };
    with_vector!(&mut spare, vector => vector.resize(len, 0));
    Ok(spare)
}
