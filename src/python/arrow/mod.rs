//! Arrow in both directions, through the PyCapsule interface and so without pyarrow.

mod callback;
mod capsules;
mod foreign;

pub(super) use capsules::{ArrowBatch, export_schema, export_stream};
pub(super) use foreign::{ForeignArray, ForeignStream};
