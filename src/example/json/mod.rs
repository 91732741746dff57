//! Records to and from JSON Lines, as `docs/command.md` specifies them.

mod lines;
mod names;
mod records;
mod value;

pub(crate) use lines::JsonLines;
pub(crate) use records::JsonReader;

use crate::error::{Error, ErrorKind};

/// An error about a line as a whole.
#[cold]
fn bad_line(reason: impl Into<String>) -> Error {
    ErrorKind::ExampleEncode { feature: None, reason: reason.into() }.into()
}
