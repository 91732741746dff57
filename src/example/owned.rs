//! An Example as a plain Rust value.

use std::collections::BTreeMap;

use super::encode::{Payload, Record};
use super::message::Kind;
use super::untyped::{Cell, Untyped};
use crate::error::Result;
use crate::memory::{self, Allocated, NoMemory};

/// The values under one key.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Feature {
    /// No kind is set, which differs from an empty list.
    #[default]
    None,
    /// A `BytesList`.
    Bytes(Vec<Vec<u8>>),
    /// A `FloatList`.
    Float(Vec<f32>),
    /// An `Int64List`.
    Int64(Vec<i64>),
}

/// An Example, or with feature lists a SequenceExample.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Example {
    /// An Example's features, or a SequenceExample's context.
    pub features: BTreeMap<String, Feature>,
    /// A SequenceExample's lists, with one feature a step.
    pub feature_lists: BTreeMap<String, Vec<Feature>>,
}

impl Example {
    /// Decodes a record. One of another protobuf type is an error wherever that can be told.
    pub fn decode(record: &[u8]) -> Result<Self> {
        let untyped = Untyped::decode([record]).map_err(|(_, error)| error)?;
        let values = &untyped.values;
        let feature = |cell: &Cell| {
            Ok::<_, NoMemory>(match cell.clone() {
                None => Feature::None,
                Some((Kind::Bytes, range)) => Feature::Bytes(memory::collect(
                    values.strings[range].iter().map(|bytes| memory::copy(bytes)),
                )?),
                Some((Kind::Float, range)) => {
                    Feature::Float(memory::copy(bytemuck::cast_slice(&values.floats[range]))?)
                }
                Some((Kind::Int64, range)) => {
                    Feature::Int64(memory::copy(bytemuck::cast_slice(&values.ints[range]))?)
                }
            })
        };
        let mut example = Self::default();
        for entry in untyped.entries(0) {
            let (key, cells) = (memory::copy_text(entry.key)?, untyped.cells(entry));
            if entry.is_list {
                example.feature_lists.insert(key, memory::collect(cells.iter().map(feature))?);
            } else {
                example.features.insert(key, feature(&cells[0])?);
            }
        }
        Ok(example)
    }

    /// Encodes it with sorted keys, so that equal values give equal bytes.
    ///
    /// # Panics
    ///
    /// If memory runs out.
    pub fn encode(&self) -> Vec<u8> {
        self.try_encode().expect("there is memory for the record")
    }

    fn try_encode(&self) -> Allocated<Vec<u8>> {
        let mut record = Record::default();
        for (key, feature) in &self.features {
            record.put_feature(key.as_bytes(), feature.payload())?;
        }
        for (key, steps) in &self.feature_lists {
            record.put_list(key.as_bytes(), steps.iter().map(Feature::payload))?;
        }
        record.into_bytes()
    }
}

impl Feature {
    fn payload(&self) -> Payload<'_> {
        match self {
            Self::None => Payload::NoKind,
            Self::Bytes(strings) => Payload::Strings(strings, 0..strings.len()),
            Self::Float(floats) => Payload::Floats(bytemuck::cast_slice(floats)),
            Self::Int64(ints) => Payload::Ints(bytemuck::cast_slice(ints)),
        }
    }
}
