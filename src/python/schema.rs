//! A `features` dict, compiled.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::example::decode;
use crate::example::marks::Mark;
use crate::example::partition::Partition;
use crate::example::spec::{Extent, Place, Spec, Storage};
use crate::image::{ImageSpec, Pictures};
use crate::memory;
use crate::read::Decoder;

/// One spec, as the package hands it over once it has checked it.
#[derive(FromPyObject)]
struct SpecArg {
    name: String,
    key: String,
    dtype: String,
    storage: String,
    extent: String,
    shape: Vec<usize>,
    pattern: Vec<Option<usize>>,
    partitions: Vec<PartitionArg>,
    fill: Option<Py<PyAny>>,
    is_list: bool,
    allow_missing: bool,
    default: Option<Vec<Vec<u8>>>,
    nullable: bool,
    origin: Option<String>,
    image: Option<ImageSpec>,
}

#[derive(FromPyObject)]
enum PartitionArg {
    Uniform(NonZeroUsize),
    /// TensorFlow's name for the form, and the key.
    Keyed(String, String),
}

impl PartitionArg {
    fn convert(self) -> crate::Result<Partition> {
        Ok(match self {
            Self::Uniform(len) => Partition::Uniform(len.get()),
            Self::Keyed(form, key) => Partition::Keyed(form.parse()?, key),
        })
    }
}

impl SpecArg {
    fn convert(self) -> crate::Result<Spec> {
        Ok(Spec {
            dtype: self.dtype.parse()?,
            storage: match &*self.storage {
                "raw" => Storage::Raw,
                "tensor" => Storage::Tensor,
                "segment_ids" => Storage::Marks(Mark::Segment),
                "positions" => Storage::Marks(Mark::Position),
                _ => Storage::List,
            },
            extent: match &*self.extent {
                "many" => Extent::Many,
                "any" => Extent::Any,
                _ => Extent::One,
            },
            place: if self.is_list { Place::List { required: !self.allow_missing } } else { Place::Context },
            name: self.name,
            key: self.key,
            shape: self.shape,
            pattern: self.pattern,
            partitions: self
                .partitions
                .into_iter()
                .map(PartitionArg::convert)
                .collect::<crate::Result<_>>()?,
            default: self.default,
            nullable: self.nullable,
            origin: self.origin,
            holds_pictures: self.image.is_some(),
        })
    }
}

#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(super) struct Schema {
    pub decoder: Decoder,
    /// Each spec's name, interned once for all the dicts that it will be a key of.
    pub names: Vec<Py<PyString>>,
    /// What each spec's `Ragged` columns are padded with, if it says.
    pub fills: Vec<Option<Py<PyAny>>>,
    by_name: HashMap<String, usize>,
}

impl Schema {
    pub(super) fn specs(&self) -> &[Spec] {
        &self.decoder.schema.specs
    }

    pub(super) fn spec(&self, name: &str) -> Option<&Spec> {
        self.by_name.get(name).map(|index| &self.specs()[*index])
    }
}

#[pymethods]
impl Schema {
    #[new]
    fn new(
        py: Python<'_>,
        mut specs: Vec<SpecArg>,
        is_inferred: bool,
        is_exhaustive: bool,
    ) -> PyResult<Self> {
        // Tables of keys and a buffer for each column follow from these.
        memory::probe(specs.iter().map(|spec| 1024 + 4 * spec.name.len()).sum())?;
        let fills = specs.iter_mut().map(|spec| spec.fill.take()).collect();
        let images = specs.iter().enumerate().filter_map(|(index, spec)| Some((index, spec.image.clone()?)));
        let images: Vec<_> = images.collect();
        let specs = specs.into_iter().map(SpecArg::convert).collect::<crate::Result<Vec<_>>>()?;
        Ok(Self {
            names: specs.iter().map(|spec| PyString::intern(py, &spec.name).unbind()).collect(),
            fills,
            by_name: specs.iter().map(|spec| spec.name.clone()).zip(0..).collect(),
            decoder: Decoder {
                pictures: (!images.is_empty()).then(|| Arc::new(Pictures::new(&specs, images))),
                schema: Arc::new(decode::Schema::new(specs, is_inferred, is_exhaustive)),
            },
        })
    }

    /// Raises if it has a feature that needs seeds.
    fn check_unseeded(&self) -> PyResult<()> {
        Ok(self.decoder.unseeded().map(drop)?)
    }
}
