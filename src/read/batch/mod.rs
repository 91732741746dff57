//! Ordered records on their way to what the caller gets: cut into jobs, and put through a step.

#[cfg(feature = "python")]
mod decode;
mod jobs;
#[cfg(test)]
mod tests;

#[cfg(feature = "python")]
pub(crate) use decode::{DecodeStep, Decoded};
pub(crate) use jobs::{Cut, JobSpec, Step, Stepped};
pub(super) use jobs::{Job, Jobs, StepTask};
