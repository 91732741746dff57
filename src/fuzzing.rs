//! Opens the private decoders to the fuzz targets, which compare them with plain references.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::codec::Codec;
use crate::example::decode::{Padded, ROWS, Schema, Values};
use crate::example::dtype::DType;
use crate::example::spec::{Extent, Place, Spec, Storage};
use crate::image::{Channels, Crop, Filter, ImageSpec, Size, render_alone};
use crate::index::values::{ValueDraft, ValueIndex};
use crate::index::{Identity, Index, Offsets};
use crate::read::{Catalog, Cutter, ReadOptions, Shard};
use crate::sample::{self, Axis, Feature, Steps, count_steps};
use crate::shuffle::Stretches;

/// Each value as its little-endian bytes, by Feature.
pub type Cells = Vec<Vec<Vec<u8>>>;

/// One record's cells in a column, and the shapes of its tensors.
pub type Decoded = (Cells, Vec<Vec<usize>>);

/// How a key is asked for.
pub enum Form {
    Scalar,
    VarLen,
    FeatureList,
    Tensor,
}

/// Decodes keys, each with its dtype, through a compiled schema. A null has no values.
///
/// A second copy of the record meets the path that learnt from the first, and a whole tile of copies goes in
/// lockstep. All must give the same.
pub fn decode(record: &[u8], keys: &[(&str, &str, Form)]) -> crate::Result<Vec<Decoded>> {
    let spec = |(key, dtype, form): &(&str, &str, Form)| Spec {
        storage: if matches!(form, Form::Tensor) { Storage::Tensor } else { Storage::List },
        extent: match form {
            Form::Scalar => Extent::One,
            Form::Tensor => Extent::Any,
            _ => Extent::Many,
        },
        place: if matches!(form, Form::FeatureList) {
            Place::List { required: true }
        } else {
            Place::Context
        },
        nullable: matches!(form, Form::Scalar),
        ..Spec::plain(key, dtype.parse().expect("the target names a dtype"), None)
    };
    let schema = Schema::new(keys.iter().map(spec).collect(), false, false);
    // What follows a record must not matter, even if it looks like more of the same.
    let bytes = [record, record.get(2..).unwrap_or_default(), &[0x0a; 200]].concat();
    let record = Padded { bytes: &bytes, len: record.len() };
    let [two, tile] = [2, ROWS].map(|copies| decode_copies(&schema, record, copies));
    assert_eq!(two.as_ref().ok(), tile.as_ref().ok());
    two
}

fn decode_copies(schema: &Schema, record: Padded<'_>, copies: usize) -> crate::Result<Vec<Decoded>> {
    let columns = schema.decode(std::iter::repeat_n(record, copies), copies).map_err(|(_, error)| error)?;
    let plain = columns.into_iter().zip(&schema.specs).map(|(column, spec)| {
        let values: Vec<&[u8]> = match &column.values {
            Values::Numbers(numbers) => numbers.bytes().chunks(spec.dtype.size()).collect(),
            Values::Strings(strings) => strings.clone(),
            Values::Decoded(..) => unreachable!("the schema has no pictures"),
        };
        let start = |cell: usize| {
            column.offsets.as_ref().map_or(cell, |offsets| offsets[cell].try_into().expect("an index"))
        };
        let cell = |cell| {
            values[start(cell)..start(cell + 1)]
                .iter()
                .filter(|_| !column.nulls.contains(&cell))
                .map(|value| value.to_vec())
                .collect()
        };
        let cells: Cells = (0..column.cells).map(cell).collect();
        (one_copy(&cells, copies), one_copy(&column.shapes, copies))
    });
    Ok(plain.collect())
}

/// The first of the equal stretches that make up `all`.
fn one_copy<T: Clone + PartialEq>(all: &[T], copies: usize) -> Vec<T> {
    let first = &all[..all.len() / copies];
    assert!(all.iter().eq(first.iter().cycle().take(first.len() * copies)));
    first.to_vec()
}

/// Opens an index file, expands it, and enters at every seek point that a record would use.
///
/// Returns where each record lies.
pub fn open_index(path: &Path) -> crate::Result<Vec<Range<u64>>> {
    let index = Index::open(path)?;
    let offsets = Offsets::expand(&[&index], None)?.remove(0);
    let extents: Vec<_> = (0..index.entries.count).map(|record| offsets.extent(record)).collect();
    for extent in &extents {
        // A damaged window is an error only for the records that need it.
        if let Ok(Some((point, _))) = offsets.seek_points.entrance(extent.start) {
            assert!(point.offset <= extent.start);
        }
    }
    Ok(extents)
}

/// The value index of a plain shard that has these records.
pub fn index_values(records: &[Vec<u8>], size: u64) -> crate::Result<Vec<u8>> {
    let mut draft = ValueDraft::default();
    draft.join(ValueDraft::of(records.iter().map(Vec::as_slice)).map_err(|(_, error)| error)?)?;
    Ok(draft.into_file(Codec::None, Identity { size, ..Identity::default() })?)
}

/// Cuts a window from every `stride`th step of the key `"a"`, and returns each with its number.
///
/// The paths are those of a plain shard, its index and its value index.
pub fn cut_steps(
    [shard, index, values]: [&Path; 3],
    dtype: &str,
    is_list: bool,
    (offsets, stride): (&[i64], usize),
) -> crate::Result<Vec<(u64, Vec<u8>)>> {
    let (index, values) = (Index::open(index)?, Arc::new(ValueIndex::open(values)?));
    let (count, size) = (index.entries.count, shard.metadata()?.len());
    if values.records != count || values.identity.size != size {
        return Err(crate::Error::invalid("the package refuses such an index"));
    }
    let catalog = Arc::new(Catalog::new([(Shard::local(shard), size, count)], false));
    catalog.set_offsets(0, Offsets::expand(&[&index], None)?.remove(0));
    let kind = dtype.parse::<DType>().expect("the target names a dtype").kind();
    let axis = Axis { kind, is_raw: false, steps: None, width: 1, is_open: false, is_optional: true };
    let features = vec![Feature { name: "a".into(), key: "a".into(), is_list, axis: Some(axis) }];
    let records = Arc::new(Stretches::from(0..count));
    let counts = count_steps(&values, &records, &features, "step")?;
    let ends = counts.into_iter().scan(0, |end, count| {
        *end += count;
        Some(*end)
    });
    let offsets = vec![sample::Offsets::Many(offsets.to_vec())];
    let steps = Steps {
        features,
        offsets,
        records,
        ends: ends.collect(),
        trim: (0, 0),
        margins: (0, 0),
        place_key: None,
    };
    let cutter = Cutter::new(catalog, Arc::new(steps), vec![Some(values)]);
    let cut = |sample| {
        let run = cutter.read_one(sample, &ReadOptions::new()).expect("the shard is plain and local")?;
        let (bytes, len) = run.padded_payloads().next().expect("one sample was cut");
        Ok((sample, bytes[..len].to_vec()))
    };
    (0..cutter.recipe.len()).step_by(stride).map(cut).collect()
}

/// Decodes a picture by a spec that the bits of `choices` make up, and checks the size of the result.
pub fn decode_picture(data: &[u8], choices: u32, seed: u64) {
    let pick = |shift: u32, count: u32| (choices >> shift) % count;
    let size = (pick(0, 4) > 0).then(|| Size { height: 1 + pick(2, 32), width: 1 + pick(7, 32) });
    let fraction = f64::from(1 + pick(12, 16)) / 16.0;
    let random = |ratio| Crop::Random { area: (fraction.powi(4), 1.0), ratio };
    let crops = [Crop::Whole, Crop::Center(fraction), random(None), random(Some((0.01, 100.0)))];
    let channels = [Channels::Count(1), Channels::Count(3), Channels::Count(4), Channels::Index];
    let filters = [Filter::Nearest, Filter::Bilinear, Filter::Bicubic, Filter::Lanczos3];
    let spec = ImageSpec {
        size,
        crop: if size.is_some() { crops[pick(16, 4) as usize] } else { Crop::Whole },
        flips: pick(18, 2) > 0,
        channels: if size.is_none() && pick(19, 2) > 0 {
            Channels::Own
        } else {
            channels[pick(20, 4) as usize]
        },
        is_deep: pick(22, 2) > 0,
        filter: filters[pick(23, 4) as usize],
        antialiases: pick(25, 2) > 0,
        group: None,
        nullable: false,
        is_lenient: size.is_none() && pick(26, 2) > 0,
    };
    if let Ok((shape, pixels)) = render_alone(&spec, data, seed) {
        assert_eq!(pixels.bytes().len(), shape.iter().product::<usize>() * spec.dtype().size());
    }
}
