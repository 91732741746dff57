//! The private native module of the Python package. It converts values and errors, and no more.

mod arrow;
mod catalog;
mod converting;
mod cutter;
mod delivery;
mod encoding;
mod errors;
mod events;
mod framing;
mod guard;
mod images;
mod index;
mod inputs;
mod inspect;
mod merging;
mod polling;
mod reader;
mod scan;
mod schema;
#[cfg(feature = "simulation")]
mod simulation;
mod union;
mod values;
mod waiting;
mod writer;

use pyo3::prelude::*;

use crate::memory::reserve;

#[global_allocator]
static ALLOCATOR: reserve::Reserving = reserve::Reserving;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        arrow::{ArrowBatch, ForeignArray, ForeignStream, export_schema, export_stream},
        catalog::{Catalog, Schedule, Selection, count_cores, count_steps, derive_seed, take_turns},
        converting::{JsonLines, JsonReader, KeyChoice},
        cutter::{Cutter, RowTable, ShardRows, measure_steps},
        delivery::{Delivery, parse_batch, parse_example},
        encoding::{Columns, encode_example},
        events::{decode_event, encode_event, encode_png, read_scalars, start_event_file},
        framing::{codec_name, decode_records, detect_codec, encode_record, masked_crc32c, printable},
        guard::{live_lock, note_fork, prepare_fork},
        images::decode_image,
        index::{FileLock, Index, ValueIndex},
        inspect::{image_info, message_fields, survey_records},
        merging::interleave,
        reader::{Reader, bytes_fetched, deliver_as, peek},
        scan::{build_indexes, scan},
        schema::Schema,
        union::Union,
        writer::{Writer, writing_codec},
    };

    #[cfg(feature = "simulation")]
    #[pymodule_export]
    use super::simulation::simulate;

    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        // The module is private, so it exports nothing.
        pyo3::types::PyAnyMethods::delattr(module.as_any(), "__all__")?;
        super::reserve::set_aside()?;
        super::values::load_numpy(module.py())
    }

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const IS_DEBUG_BUILD: bool = cfg!(debug_assertions);
}
