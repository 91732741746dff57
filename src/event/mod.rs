//! TensorBoard's event files, which are records of `Event` messages.
//!
//! ```
//! use tfrecord_rs::Reader;
//! use tfrecord_rs::event::{Data, Event, EventWriter, What};
//!
//! let mut writer = EventWriter::new(Vec::new())?;
//! writer.add("loss", 7, Data::Scalar(0.25))?;
//! let file = writer.into_inner();
//!
//! let mut reader = Reader::new(&file[..]);
//! let mut points = Vec::new();
//! while let Some(record) = reader.next_record()? {
//!     let event = Event::decode(record)?;
//!     if let What::Summary(values) = &event.what {
//!         points.push((values[0].tag.to_owned(), event.step, values[0].data.as_scalar()));
//!     }
//! }
//! assert_eq!(points, [("loss".to_owned(), 7, Some(0.25))]);
//! # Ok::<(), tfrecord_rs::Error>(())
//! ```

mod decode;
mod encode;
pub(crate) mod scalars;
mod tensor;
mod writer;

use std::borrow::Cow;

use crate::error::{Error, Result};
pub(crate) use tensor::TensorValues;
pub use tensor::{Element, Tensor};
pub use writer::EventWriter;
pub(crate) use writer::FILE_VERSION;

/// One record of an event file. It borrows from the bytes that it was decoded from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event<'a> {
    /// Seconds since 1970.
    pub wall_time: f64,
    /// The training step.
    pub step: i64,
    /// What it reports.
    pub what: What<'a>,
}

/// What an [`Event`] reports.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum What<'a> {
    /// Nothing.
    #[default]
    Nothing,
    /// The first event of a file gives its version.
    FileVersion(&'a str),
    /// Values, each under a tag.
    Summary(Vec<Value<'a>>),
    /// A graph, a log message or the like, by its field number in the message.
    Other(u8, &'a [u8]),
}

/// One tag's value at one step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Value<'a> {
    /// The name of the series.
    pub tag: &'a str,
    /// Which dashboard a tensor is for. Some writers say so only with a tag's first value.
    pub plugin: Option<Plugin<'a>>,
    /// The value itself.
    pub data: Data<'a>,
}

/// A TensorBoard dashboard, such as `scalars`, `histograms`, `images`, `audio` or `text`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Plugin<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its own settings, serialized.
    pub content: &'a [u8],
}

/// The forms of a [`Value`]. TensorFlow 2 writes only tensors, and tells them apart by [`Plugin`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Data<'a> {
    /// None, or one that has long been obsolete.
    #[default]
    Nothing,
    /// One number.
    Scalar(f32),
    /// How many numbers fell into each bucket.
    Histogram(Histogram),
    /// An image file.
    Image(Image<'a>),
    /// A sound file.
    Audio(Audio<'a>),
    /// An array.
    Tensor(Tensor<'a>),
}

impl Data<'_> {
    /// A scalar, or the one real number that a tensor holds.
    pub fn as_scalar(&self) -> Option<f64> {
        match self {
            Self::Scalar(value) => Some(f64::from(*value)),
            Self::Tensor(tensor) => tensor.as_scalar(),
            _ => None,
        }
    }
}

/// A distribution of numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
    /// How many there are.
    pub count: f64,
    /// Their sum.
    pub sum: f64,
    /// The sum of their squares.
    pub sum_squares: f64,
    /// Each bucket's right edge, ascending.
    pub limits: Vec<f64>,
    /// How many fell into each bucket.
    pub counts: Vec<f64>,
}

/// An image file, with its size.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image<'a> {
    /// In pixels.
    pub height: u32,
    /// In pixels.
    pub width: u32,
    /// 1 for grey, 2 for grey with alpha, 3 for RGB and 4 for RGBA.
    pub colorspace: u32,
    /// The file, usually a PNG.
    pub encoded: Cow<'a, [u8]>,
}

impl Image<'_> {
    /// Makes a PNG of rows of pixels, each of one to four bytes.
    pub fn from_pixels(height: u32, width: u32, channels: u32, pixels: &[u8]) -> Result<Self> {
        use png::ColorType::{Grayscale, GrayscaleAlpha, Rgb, Rgba};
        let kinds = [(1, Grayscale), (2, GrayscaleAlpha), (3, Rgb), (4, Rgba)];
        let Some((_, color)) = kinds.into_iter().find(|(count, _)| *count == channels) else {
            return Err(Error::invalid(format!("an image has 1 to 4 channels, not {channels}")));
        };
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, width, height);
        encoder.set_color(color);
        let written = encoder.write_header().and_then(|mut writer| {
            writer.write_image_data(pixels)?;
            writer.finish()
        });
        written
            .map_err(|error| Error::invalid(format!("the pixels cannot be encoded as an image: {error}")))?;
        Ok(Self { height, width, colorspace: channels, encoded: file.into() })
    }
}

/// A sound file, with its format.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Audio<'a> {
    /// Frames a second.
    pub sample_rate: f32,
    /// Samples a frame.
    pub channels: u64,
    /// Its length.
    pub frames: u64,
    /// The file.
    pub encoded: &'a [u8],
    /// Its media type, such as `audio/wav`.
    pub content_type: &'a str,
}
