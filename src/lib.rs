//! Reads and writes TFRecord files at the speed of memory, with every checksum verified.
//!
//! | To | Use |
//! |---|---|
//! | read from any [`Read`](std::io::Read) | [`Reader`] |
//! | read many files, or one large file, on all cores | [`ParallelReader`] |
//! | count and verify | [`scan`] |
//! | write to any [`Write`](std::io::Write) | [`Writer`] |
//! | write with compression, on all cores | [`ParallelWriter`] |
//! | decode and encode `tf.train.Example` | [`example`] |
//! | read and write TensorBoard's logs | [`event`] |
//! | frame records in memory | [`frame`], [`MaskedCrc`] |
//!
//! Bad input never panics. It gives an [`Error`] with the path, record and offset, after every
//! intact record before it.

// Some of the internals serve only the Python package. The build with it finds what is really unused.
#![cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]

#[cfg(target_endian = "big")]
compile_error!("arrays are copied to and from the little-endian wire as they are");

mod checksum;
mod codec;
mod cpu;
mod descriptors;
mod error;
pub mod event;
pub mod example;
mod file;
pub mod frame;
mod framer;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "images")]
mod image;
mod index;
mod memory;
mod pool;
mod position;
mod proto;
#[cfg(feature = "python")]
mod python;
mod read;
mod sample;
mod shuffle;
mod sys;
mod write;

pub use checksum::MaskedCrc;
pub use codec::Codec;
pub use error::{Damage, Error, ErrorKind, Part, Result};
pub use read::{Cursor, FileReport, OnError, ParallelReader, ReadOptions, Reader, scan};
pub use write::{ParallelWriter, WriteOptions, Writer};
