//! What to read and how, as the package hands it over once it has checked it.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use pyo3::prelude::*;

use crate::read::Shard;
use crate::read::{OnError, ReadOptions};

#[derive(FromPyObject)]
pub(super) struct ShardArg {
    name: PathBuf,
    is_local: bool,
    is_live: bool,
}

pub(super) fn shards(arguments: Vec<ShardArg>) -> Vec<Shard> {
    let convert = |shard: ShardArg| {
        if shard.is_local { Shard::local(shard.name) } else { Shard::supplied(shard.name, shard.is_live) }
    };
    arguments.into_iter().map(convert).collect()
}

#[derive(FromPyObject)]
pub(super) struct OptionsArg {
    compression: Option<String>,
    threads: Option<NonZeroUsize>,
    ordered: bool,
    interleave: NonZeroUsize,
    verify: bool,
    on_error: String,
    max_errors: Option<u64>,
    byte_offsets: Vec<u64>,
    max_record_size: u64,
    buffer_size: Option<NonZeroUsize>,
}

impl OptionsArg {
    pub(super) fn convert(self) -> PyResult<ReadOptions> {
        Ok(ReadOptions::new()
            .compression(self.compression.map(|name| name.parse()).transpose()?)
            .threads(self.threads)
            .ordered(self.ordered)
            .interleave(self.interleave)
            .verify(self.verify)
            .on_error(if self.on_error == "skip" { OnError::Skip } else { OnError::Raise })
            .max_errors(self.max_errors)
            .byte_offsets(self.byte_offsets)
            .max_record_size(self.max_record_size)
            .buffer_size(self.buffer_size))
    }
}
