//! Encoded pictures to pixels. Libraries decode and resample, and this module decides what they are asked for.

mod columns;
mod convert;
mod formats;
mod framing;
mod render;
mod resize;

pub(crate) use columns::{Canvas, Pictures};
pub(crate) use framing::Crop;
pub(crate) use render::render_alone;

use crate::error::{Error, ErrorKind, Problem};
use crate::example::dtype::DType;
use crate::memory::NoMemory;

/// What the caller says one picture is to become.
#[derive(Clone, Debug)]
pub(crate) struct ImageSpec {
    /// Without one, each picture keeps its own, and the crop must be [`Crop::Whole`].
    pub size: Option<Size>,
    pub crop: Crop,
    pub flips: bool,
    pub channels: Channels,
    /// Whether the values have 16 bits, and not 8.
    pub is_deep: bool,
    pub filter: Filter,
    pub antialiases: bool,
    pub group: Option<String>,
    pub nullable: bool,
    /// Whether it stands for a TFDS feature, which has no size. Then 16 bits may be cut to 8, and the
    /// bytes of an unknown format are passed on as they are, in one dimension.
    pub is_lenient: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Size {
    pub height: u32,
    pub width: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Channels {
    /// Grey, grey with alpha, RGB or RGBA. Only a spec without a size can ask for the second.
    Count(usize),
    /// Palette numbers or grey values, as they are stored.
    Index,
    /// As many as the picture has. Only a spec without a size can say so.
    Own,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Filter {
    Nearest,
    Bilinear,
    Bicubic,
    Lanczos3,
}

impl ImageSpec {
    pub(crate) fn is_random(&self) -> bool {
        self.flips || matches!(self.crop, Crop::Random { .. })
    }

    pub(crate) fn dtype(&self) -> DType {
        if self.is_deep { DType::U16 } else { DType::U8 }
    }

    /// The pixels of the result, for a picture that has `own` channels.
    fn format(&self, own: usize) -> Format {
        let channels = match self.channels {
            Channels::Count(count) => count,
            Channels::Index => 1,
            Channels::Own => own,
        };
        Format { channels, is_deep: self.is_deep }
    }

    /// The shape of every result, if it does not depend on the picture.
    fn shape(&self) -> Option<Vec<usize>> {
        self.size.map(|size| self.format(0).shape(size))
    }
}

/// What one pixel is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Format {
    channels: usize,
    is_deep: bool,
}

impl Format {
    fn bytes(self) -> usize {
        self.channels << usize::from(self.is_deep)
    }

    fn shape(self, size: Size) -> Vec<usize> {
        vec![size.height as usize, size.width as usize, self.channels]
    }
}

/// Why a picture gave no pixels, before it is known which feature that is.
pub(crate) enum Failure {
    Unfit(Problem),
    NoMemory,
}

impl Failure {
    pub(crate) fn into_error(self, feature: &str) -> Error {
        match self {
            Self::Unfit(problem) => {
                problem.into_error(|reason| ErrorKind::Conversion { feature: feature.to_owned(), reason })
            }
            Self::NoMemory => NoMemory.into(),
        }
    }
}

impl From<NoMemory> for Failure {
    fn from(_: NoMemory) -> Self {
        Self::NoMemory
    }
}

impl<T: Into<Problem>> From<T> for Failure {
    fn from(problem: T) -> Self {
        Self::Unfit(problem.into())
    }
}
