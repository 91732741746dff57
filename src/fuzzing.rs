//! Opens the private decoders to the fuzz targets, which compare them with plain references.

use std::ops::Range;
use std::path::Path;

use crate::example::decode::{Padded, Schema, Values};
use crate::example::spec::{Extent, Place, Spec, Storage};
use crate::image::{Channels, Crop, Filter, ImageSpec, Size, render_alone};
use crate::index::{Index, Offsets};

/// Each value as its little-endian bytes, by Feature.
pub type Cells = Vec<Vec<Vec<u8>>>;

/// How a key is asked for.
pub enum Form {
    Scalar,
    VarLen,
    FeatureList,
    Tensor,
}

/// Decodes keys, each with its dtype, through a compiled schema. A null has no values.
///
/// The record goes through twice, so the second time it meets the paths that learnt from the first.
pub fn decode(record: &[u8], keys: &[(&str, &str, Form)]) -> crate::Result<Vec<(Cells, Vec<Vec<usize>>)>> {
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
    let columns = schema
        .decode([Padded { bytes: &bytes, len: record.len() }; 2].into_iter(), 2)
        .map_err(|(_, error)| error)?;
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
        let mut cells: Cells = (0..column.cells).map(cell).collect();
        let second = cells.split_off(column.cells / 2);
        assert_eq!(cells, second);
        (cells, column.shapes)
    });
    Ok(plain.collect())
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
