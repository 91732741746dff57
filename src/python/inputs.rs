//! What to read and how, as the package hands it over once it has checked it.

use std::path::PathBuf;

use pyo3::intern;
use pyo3::prelude::*;

use crate::example::Kind;
use crate::image::{Channels, Crop, Filter, ImageSpec, Size};
use crate::read::{OnError, ReadOptions, Shard};
use crate::sample::{Axis, Feature, Offsets, Packing};
use crate::shuffle::{Epoch, EpochPart, Share, Shuffle};

macro_rules! field {
    ($object:ident.$name:ident) => {
        $object.getattr(intern!($object.py(), stringify!($name)))?.extract()?
    };
}

impl FromPyObject<'_, '_> for Shard {
    type Error = PyErr;

    fn extract(shard: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        // The name of a shard that the caller supplies is only ever shown.
        let name: PathBuf = field!(shard.label);
        Ok(if field!(shard.is_local) {
            Self::local(name)
        } else {
            Self::supplied(name, field!(shard.is_live))
        })
    }
}

/// Tells the first shards where their indexes may be in the cache.
pub(super) fn with_indexes(mut shards: Vec<Shard>, cached: Vec<Option<PathBuf>>) -> Vec<Shard> {
    shards.iter_mut().zip(cached).for_each(|(shard, path)| shard.cached_index = path);
    shards
}

impl FromPyObject<'_, '_> for ReadOptions {
    type Error = PyErr;

    fn extract(options: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (codec, on_error): (Option<String>, String) =
            (field!(options.compression), field!(options.on_error));
        Ok(Self::new()
            .compression(codec.map(|name| name.parse()).transpose()?)
            .threads(field!(options.threads))
            .ordered(field!(options.ordered))
            .interleave(field!(options.interleave))
            .verify(field!(options.verify))
            .on_error(if on_error == "skip" { OnError::Skip } else { OnError::Raise })
            .max_errors(field!(options.max_errors))
            .byte_offsets(field!(options.byte_offsets))
            .max_record_size(field!(options.max_record_size))
            .buffer_size(field!(options.buffer_size)))
    }
}

impl FromPyObject<'_, '_> for ImageSpec {
    type Error = PyErr;

    fn extract(image: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (size, filter): (Option<_>, String) = (field!(image.size), field!(image.filter));
        Ok(Self {
            size: size.map(|(height, width)| Size { height, width }),
            crop: match (field!(image.fraction), field!(image.area)) {
                (Some(fraction), _) => Crop::Center(fraction),
                (_, Some(area)) => Crop::Random { area, ratio: field!(image.ratio) },
                (None, None) => Crop::Whole,
            },
            flips: field!(image.flip),
            channels: match (field!(image.is_index), field!(image.channels)) {
                (true, _) => Channels::Index,
                (_, Some(count)) => Channels::Count(count),
                (_, None) => Channels::Own,
            },
            is_deep: field!(image.is_deep),
            filter: match &*filter {
                "nearest" => Filter::Nearest,
                "bicubic" => Filter::Bicubic,
                "lanczos3" => Filter::Lanczos3,
                _ => Filter::Bilinear,
            },
            antialiases: field!(image.antialias),
            group: field!(image.group),
            nullable: field!(image.nullable),
            is_lenient: field!(image.is_lenient),
        })
    }
}

impl FromPyObject<'_, '_> for Epoch {
    type Error = PyErr;

    fn extract(epoch: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (shuffle, parts): (String, Vec<_>) = (field!(epoch.shuffle), field!(epoch.parts));
        let share: Option<_> = field!(epoch.share);
        let part = |(ranks, workers, batch_size, drop_remainder, steps)| EpochPart {
            ranks,
            workers,
            batch_size,
            drop_remainder,
            steps,
        };
        Ok(Self {
            shuffle: match &*shuffle {
                "full" => Shuffle::Full,
                "blocks" => Shuffle::Blocks,
                _ => Shuffle::None,
            },
            window_bytes: field!(epoch.shuffle_bytes),
            seed: field!(epoch.seed),
            number: field!(epoch.number),
            parts: parts.into_iter().map(part).collect(),
            rank: field!(epoch.rank),
            worker: field!(epoch.worker),
            is_padded: field!(epoch.is_padded),
            share: share.map(|(places, cuts)| Share { places, cuts }),
        })
    }
}

impl FromPyObject<'_, '_> for Feature {
    type Error = PyErr;

    fn extract(feature: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (name, key, is_list, axis) = feature.extract()?;
        Ok(Self { name, key, is_list, axis })
    }
}

impl FromPyObject<'_, '_> for Axis {
    type Error = PyErr;

    fn extract(axis: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let kind: String = field!(axis.kind);
        Ok(Self {
            kind: match &*kind {
                "int64" => Kind::Int64,
                "float" => Kind::Float,
                _ => Kind::Bytes,
            },
            is_raw: field!(axis.is_raw),
            steps: field!(axis.steps),
            width: field!(axis.width),
            is_open: field!(axis.is_open),
            is_optional: field!(axis.is_optional),
        })
    }
}

impl FromPyObject<'_, '_> for Offsets {
    type Error = PyErr;

    fn extract(offsets: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if offsets.is_none() {
            return Ok(Self::Whole);
        }
        offsets.extract().map(Self::One).or_else(|_| offsets.extract().map(Self::Many))
    }
}

impl FromPyObject<'_, '_> for Packing {
    type Error = PyErr;

    fn extract(packing: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (length, split, truncate) = packing.extract()?;
        Ok(Self { length, split, truncate })
    }
}
