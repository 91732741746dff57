//! `tf.train.Example` and `SequenceExample`, with no protobuf library.
//!
//! ```
//! use tfrecord_rs::example::{Example, Feature};
//!
//! let mut example = Example::default();
//! example.features.insert("a".to_owned(), Feature::Int64(vec![1]));
//!
//! let record = example.encode();
//! assert_eq!(record, b"\x0a\x0c\x0a\x0a\x0a\x01a\x12\x05\x1a\x03\x0a\x01\x01");
//! assert_eq!(Example::decode(&record)?, example);
//! # Ok::<(), tfrecord_rs::Error>(())
//! ```

#[cfg(feature = "python")]
pub(crate) mod arrow;
pub(crate) mod decode;
pub(crate) mod dtype;
pub(crate) mod encode;
pub(crate) mod filling;
pub(crate) mod flaw;
#[cfg(feature = "python")]
pub(crate) mod json;
#[cfg(feature = "python")]
pub(crate) mod key_choice;
pub(crate) mod marks;
mod message;
mod owned;
pub(crate) mod partition;
pub(crate) mod spec;
pub(crate) mod survey;
pub(crate) mod tensor;
pub(crate) mod units;
pub(crate) mod untyped;

pub(crate) use message::Kind;
pub use owned::{Example, Feature};
