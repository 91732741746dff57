//! Ordered records on their way to what the caller gets: cut into jobs, and put through a step.

mod copies;
#[cfg(feature = "python")]
mod decode;
#[cfg(feature = "python")]
mod decoder;
mod jobs;
mod step;
mod steps;
#[cfg(test)]
mod tests;

pub(crate) use copies::{Blank, Copied, LARGE_VALUE};
#[cfg(feature = "python")]
pub(crate) use decode::{DecodeStep, Decoded, Form};
#[cfg(feature = "python")]
pub(crate) use decoder::Decoder;
pub(crate) use jobs::{Cut, JobSpec};
pub(super) use jobs::{Job, Jobs};
#[cfg(all(test, not(feature = "python")))]
pub(super) use step::Chores;
pub(crate) use step::{Step, Stepped};
pub(super) use step::{StepDone, StepTask};
