//! Decoded features as Python and NumPy values, and such values as columns to encode.

mod arrays;
mod builtins;
mod large;
mod objects;
mod typed;
mod untyped;

pub(super) use arrays::{ArrayView, copied, load_numpy, moved, objects};
pub(super) use builtins::{as_bytes, bytes, list, text};
pub(super) use large::{Copies, blank, prepare_for};
pub(super) use objects::column_of;
pub(super) use typed::{batch_dict, record_dict};
pub(super) use untyped::{KeyCache, untyped_dict};
