//! The one error type: what went wrong, and where.

use std::fmt::{self, Write as _};
use std::io;
use std::path::{Path, PathBuf};

use crate::checksum::MaskedCrc;
use crate::memory::NoMemory;
use crate::position::Position;

/// A result whose error is this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// A failure, with the file and record that it concerns when those are known.
#[derive(Debug)]
pub struct Error(Box<Inner>);

#[derive(Debug)]
struct Inner {
    kind: ErrorKind,
    path: Option<PathBuf>,
    record: Option<u64>,
    offset: Option<u64>,
    hint: Option<String>,
    offers_rounding: bool,
}

/// What went wrong.
#[derive(Debug)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system, or the caller's reader or writer, failed.
    Io(io::Error),
    /// A stored checksum differs from the one computed.
    #[non_exhaustive]
    ChecksumMismatch {
        /// Which of a record's two checksums failed.
        part: Part,
        /// The stored checksum.
        expected: MaskedCrc,
        /// The computed checksum.
        found: MaskedCrc,
    },
    /// The data ends inside a record or a compressed stream. The text says how.
    UnexpectedEof(String),
    /// A compressed stream is damaged, or is of another codec than was named.
    Decompression(String),
    /// The file is of another format, which the text names.
    NotTfRecord(String),
    /// An index is damaged, or does not describe its file. The text says how.
    InvalidIndex(String),
    /// A record is longer than allowed, or than memory can hold.
    #[non_exhaustive]
    RecordTooLarge {
        /// The length that the record's header declares.
        length: u64,
        /// The limit in force.
        limit: u64,
    },
    /// Memory ran out, or filling tensors would take more of it than is allowed. The text says which.
    OutOfMemory(String),
    /// A record is not a well-formed Example, SequenceExample or Event.
    #[non_exhaustive]
    ExampleDecode {
        /// The feature at fault, if the record could be walked that far.
        feature: Option<String>,
        /// What is wrong.
        reason: String,
    },
    /// A value cannot be stored in an Example without changing it.
    #[non_exhaustive]
    ExampleEncode {
        /// The feature at fault.
        feature: Option<String>,
        /// What is wrong.
        reason: String,
    },
    /// A stored value does not fit what was asked for.
    #[non_exhaustive]
    Conversion {
        /// The feature at fault.
        feature: String,
        /// What was asked for and found.
        reason: String,
    },
    /// The call itself is wrong.
    InvalidArguments(String),
}

/// One of the two checksummed parts of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The eight length bytes.
    Length,
    /// The payload.
    Data,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// Gives up the location and returns what went wrong.
    pub fn into_kind(self) -> ErrorKind {
        self.0.kind
    }

    /// The file concerned.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The record's number in its file, from zero.
    pub fn record(&self) -> Option<u64> {
        self.0.record
    }

    /// Where the record starts, in the uncompressed stream.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    /// Whether the stored bytes are at fault, which is what salvage can pass over.
    pub fn is_corrupt_data(&self) -> bool {
        matches!(
            self.kind(),
            ErrorKind::ChecksumMismatch { .. }
                | ErrorKind::UnexpectedEof(_)
                | ErrorKind::Decompression(_)
                | ErrorKind::NotTfRecord(_)
        )
    }

    /// Whether the machine is at fault and not the file, so that another try may succeed.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(self.kind(), ErrorKind::Io(_) | ErrorKind::OutOfMemory(_))
    }

    /// Says what a shortage has cost, since one in decoding costs much less.
    pub(crate) fn ending_file(mut self) -> Self {
        if let ErrorKind::OutOfMemory(reason) = &mut self.0.kind {
            reason.push_str(", so the rest of the file was not read");
        }
        self
    }

    pub(crate) fn is_out_of_memory(&self) -> bool {
        matches!(self.kind(), ErrorKind::OutOfMemory(_))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        ErrorKind::InvalidArguments(message.into()).into()
    }

    /// Adds advice on what to do, after any that it has.
    pub(crate) fn with_hint(mut self, hint: &str) -> Self {
        self.0.hint = Some(self.hint().map_or_else(|| hint.to_owned(), |first| format!("{first}; {hint}")));
        self
    }

    pub(crate) fn hint(&self) -> Option<&str> {
        // Nothing has yet shown that this is a TFRecord file at all.
        let is_first_header = matches!(self.kind(), ErrorKind::ChecksumMismatch { part: Part::Length, .. })
            && self.offset() == Some(0);
        let doubt = "either the file is damaged at its start, or it is in another format or compressed with an \
                     unsupported codec, such as Brotli or LZ4";
        self.0.hint.as_deref().or(is_first_header.then_some(doubt)).or(self.kind().usual_hint())
    }

    pub(crate) fn offers_rounding(&self) -> bool {
        self.0.offers_rounding
    }

    pub(crate) fn at(mut self, position: Position) -> Self {
        self.0.offset = Some(position.offset);
        self.in_record(position.record)
    }

    pub(crate) fn in_record(mut self, record: u64) -> Self {
        self.0.record = Some(record);
        self
    }

    pub(crate) fn in_file(mut self, path: &Path) -> Self {
        self.0.path = Some(path.to_owned());
        self
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Inner {
            kind,
            path: None,
            record: None,
            offset: None,
            hint: None,
            offers_rounding: false,
        }))
    }
}

impl From<NoMemory> for Error {
    #[cold]
    fn from(_: NoMemory) -> Self {
        ErrorKind::OutOfMemory("there is not enough memory to go on".to_owned()).into()
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::OutOfMemory && error.raw_os_error().is_none() {
            return NoMemory.into();
        }
        // One of our own errors may have travelled through a `Read`.
        error.downcast().unwrap_or_else(|error| ErrorKind::Io(error).into())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self.kind() {
            ErrorKind::Io(error) => error.source(),
            _ => None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = self.path() {
            write!(f, "{}: ", Printable(&path.to_string_lossy()))?;
        }
        match (self.record(), self.offset()) {
            _ if matches!(self.kind(), ErrorKind::NotTfRecord(_)) => {}
            (Some(record), Some(offset)) => write!(f, "record {record} at offset {offset}: ")?,
            (Some(record), None) => write!(f, "record {record}: ")?,
            (None, _) => {}
        }
        self.kind().explain(self.hint(), f)
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.explain(self.usual_hint(), f)
    }
}

impl ErrorKind {
    pub(crate) fn feature(&self) -> Option<&str> {
        match self {
            Self::ExampleDecode { feature, .. } | Self::ExampleEncode { feature, .. } => feature.as_deref(),
            Self::Conversion { feature, .. } => Some(feature),
            _ => None,
        }
    }

    /// What is wrong, without the place, the feature or any advice.
    pub(crate) fn reason(&self) -> String {
        match self {
            Self::Io(error) => error.to_string(),
            Self::ChecksumMismatch { part, expected, found } => {
                format!("the {part} checksum does not match (stored {expected}, computed {found})")
            }
            Self::NotTfRecord(what) => format!("not a TFRecord file: it is {what}"),
            Self::RecordTooLarge { length, limit } if length > limit => {
                format!("the record declares {length} bytes, more than max_record_size ({limit})")
            }
            Self::RecordTooLarge { length, limit } => format!(
                "the record declares {length} bytes, which max_record_size ({limit}) allows but memory cannot hold"
            ),
            Self::ExampleDecode { reason, .. }
            | Self::ExampleEncode { reason, .. }
            | Self::Conversion { reason, .. }
            | Self::UnexpectedEof(reason)
            | Self::Decompression(reason)
            | Self::InvalidIndex(reason)
            | Self::OutOfMemory(reason)
            | Self::InvalidArguments(reason) => reason.clone(),
        }
    }

    fn usual_hint(&self) -> Option<&'static str> {
        match self {
            Self::ChecksumMismatch { .. } => Some("the file is damaged, so fetch or write it again"),
            Self::UnexpectedEof(_) => Some("it was cut short or is still being written"),
            Self::RecordTooLarge { length, limit } if length > limit => {
                Some("raise max_record_size if such records are expected")
            }
            _ => None,
        }
    }

    fn explain(&self, hint: Option<&str>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.feature().map_or(Ok(()), |feature| write!(f, "feature \"{}\": ", Printable(feature)))?;
        f.write_str(&self.reason())?;
        hint.map_or(Ok(()), |hint| write!(f, "; {hint}"))
    }
}

/// What is wrong and what to do about it, before it is known what kind of error that makes.
#[derive(Default)]
pub(crate) struct Problem {
    pub reason: String,
    pub hint: Option<String>,
    /// Whether the hint is about a number that a float32 spec would take, by rounding it.
    pub offers_rounding: bool,
}

impl Problem {
    pub(crate) fn hinted(reason: impl Into<String>, hint: &str) -> Self {
        Self { reason: reason.into(), hint: Some(hint.to_owned()), offers_rounding: false }
    }

    pub(crate) fn into_error(self, kind: impl FnOnce(String) -> ErrorKind) -> Error {
        let mut error = Error::from(kind(self.reason));
        (error.0.hint, error.0.offers_rounding) = (self.hint, self.offers_rounding);
        error
    }
}

impl<T: Into<String>> From<T> for Problem {
    fn from(reason: T) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Length => "length",
            Self::Data => "data",
        })
    }
}

/// A name from a file, cut to a length that an error can always afford to hold.
pub(crate) fn excerpt(name: &str) -> String {
    name.chars().take(1 << 16).collect()
}

/// Whether it is a control character, or reorders the text around it.
pub(crate) fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Shows users' text with everything escaped that could steer a terminal.
pub(crate) struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            if steers_terminal(c) { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }
        })
    }
}

/// Shows a count with its noun, which is given in the singular.
pub(crate) struct Counted<'a, N>(pub N, pub &'a str);

impl<N: fmt::Display + PartialEq + From<u8>> fmt::Display for Counted<'_, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1.into() { "" } else { "s" })
    }
}

/// A stretch of a file that gave no records.
#[derive(Debug)]
#[non_exhaustive]
pub struct Damage {
    /// What was found there. It carries the path, record and offset.
    pub error: Error,
    /// How many uncompressed bytes were lost. `None` stands for the rest of a stream of unknown size.
    pub length: Option<u64>,
    /// Whether the end of the stretch is a guess. If so, records after it may be frames that were
    /// nested in a payload, or intact frames inside it may have been real records.
    pub guessed: bool,
}
