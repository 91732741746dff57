//! Writes an event file.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use super::{Data, Event, Value, What};
use crate::error::{Error, Result};
use crate::write::Writer;

pub(crate) const FILE_VERSION: &str = "brain.Event:2";

/// Writes events to any [`Write`]. A running TensorBoard sees them after each [flush](EventWriter::flush).
#[derive(Debug)]
pub struct EventWriter<W>(Writer<W>);

impl EventWriter<BufWriter<File>> {
    /// Starts a new file in a run's folder, which is made if need be.
    pub fn create(logdir: impl AsRef<Path>) -> Result<Self> {
        let logdir = logdir.as_ref();
        let file =
            fs::create_dir_all(logdir).and_then(|()| File::create_new(logdir.join(Self::new_file_name())));
        Self::new(BufWriter::new(file.map_err(|error| Error::from(error).in_file(logdir))?))
    }

    /// TensorBoard reads a run's files in the order of their names, so those start with the time.
    pub(crate) fn new_file_name() -> PathBuf {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        let (time, count) = (since_1970(), STARTED.fetch_add(1, Ordering::Relaxed));
        let (seconds, nanoseconds) = (time.as_secs(), time.subsec_nanos());
        format!("events.out.tfevents.{seconds:010}.{nanoseconds:09}.{}.{count}", std::process::id()).into()
    }
}

impl<W: Write> EventWriter<W> {
    /// Starts a file with its version.
    pub fn new(output: W) -> Result<Self> {
        let mut writer = Self(Writer::new(output));
        writer.write(&Event {
            wall_time: since_1970().as_secs_f64(),
            step: 0,
            what: What::FileVersion(FILE_VERSION),
        })?;
        writer.flush()?;
        Ok(writer)
    }

    /// Writes one value with the current time. A tensor needs a [plugin](Value::plugin) to be shown,
    /// and so [`EventWriter::write`].
    pub fn add(&mut self, tag: &str, step: i64, data: Data<'_>) -> Result<()> {
        let what = What::Summary(vec![Value { tag, plugin: None, data }]);
        self.write(&Event { wall_time: since_1970().as_secs_f64(), step, what })
    }

    /// Writes any event.
    pub fn write(&mut self, event: &Event<'_>) -> Result<()> {
        self.0.write(&event.encode())
    }

    /// Flushes the output.
    pub fn flush(&mut self) -> Result<()> {
        self.0.flush()
    }

    /// Returns the output, without flushing it.
    pub fn into_inner(self) -> W {
        self.0.into_inner()
    }
}

fn since_1970() -> std::time::Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
