//! Ordered records on their way to what the caller gets.

#[cfg(feature = "python")]
pub(super) mod decode;
pub(super) mod jobs;
