//! The private native module of the Python package. It converts values and errors, and no more.

mod errors;
mod framing;
mod guard;
mod inputs;
mod reader;
mod scan;
mod sinks;
mod writer;

use std::time::Duration;

use pyo3::prelude::*;

/// The longest that a wait goes without looking for Ctrl-C.
const PATIENCE: Duration = Duration::from_millis(30);

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        framing::{decode_records, detect_codec, encode_record, masked_crc32c, printable},
        guard::note_fork,
        reader::Reader,
        scan::scan,
        writer::{Writer, writing_codec},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const IS_DEBUG_BUILD: bool = cfg!(debug_assertions);
}
