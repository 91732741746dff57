//! Chooses the part of a picture that is shown, and whether it is mirrored.

use std::ops::Range;

use fastrand::Rng;

use super::{ImageSpec, Size};

/// How often a random box is drawn before the centre is taken, as in torchvision.
const ATTEMPTS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Crop {
    Whole,
    /// The largest centred box of the result's shape, with each side times this fraction.
    Center(f64),
    /// Each is a least and a greatest value. Without a ratio of width to height, the picture's own is kept.
    Random {
        area: (f64, f64),
        ratio: Option<(f64, f64)>,
    },
}

/// A box along one axis of a picture, in pixels. Its ends may lie inside pixels.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: f64,
    pub len: f64,
    /// The length of the whole axis.
    whole: u32,
}

impl Span {
    fn whole(whole: u32) -> Self {
        Self { start: 0.0, len: whole.into(), whole }
    }

    fn centered(len: f64, whole: u32) -> Self {
        let len = len.min(whole.into());
        Self { start: (f64::from(whole) - len) / 2.0, len, whole }
    }

    fn on_whole_pixels(self) -> Self {
        Self { start: self.start.floor(), len: self.len.round().max(1.0), ..self }
    }

    fn scaled_to(self, whole: u32) -> Self {
        let scale = |length: f64| length * f64::from(whole) / f64::from(self.whole);
        Self { start: scale(self.start), len: scale(self.len), whole }
    }

    /// The pixels that it touches, which are at least one.
    #[expect(clippy::cast_possible_truncation, reason = "both ends lie on the axis")]
    pub(super) fn pixels(self) -> Range<u32> {
        let first = (self.start as u32).min(self.whole - 1);
        first..((self.start + self.len).ceil() as u32).clamp(first + 1, self.whole)
    }

    pub(super) fn is_whole(self) -> bool {
        self.len == f64::from(self.whole)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Framing {
    pub rows: Span,
    pub columns: Span,
    pub is_flipped: bool,
}

impl Framing {
    pub(super) fn whole(source: Size) -> Self {
        Self { rows: Span::whole(source.height), columns: Span::whole(source.width), is_flipped: false }
    }

    /// The same `seed` gives the same flip for any picture, and the same box for pictures of one size.
    pub(super) fn draw(spec: &ImageSpec, source: Size, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let is_flipped = rng.bool() && spec.flips;
        let (rows, columns) = match (spec.crop, spec.size) {
            (Crop::Center(fraction), Some(size)) => center_box(source, size, fraction),
            (Crop::Random { area, ratio }, _) => random_box(source, area, ratio, &mut rng),
            _ => (Span::whole(source.height), Span::whole(source.width)),
        };
        Self { rows, columns, is_flipped }
    }

    /// The same part of a picture that may have another size.
    pub(super) fn scaled_to(self, source: Size) -> Self {
        Self {
            rows: self.rows.scaled_to(source.height),
            columns: self.columns.scaled_to(source.width),
            ..self
        }
    }

    /// The top, left, height and width as fractions of the picture, and 1 if it is flipped.
    #[expect(clippy::cast_possible_truncation, reason = "rounding is meant")]
    pub(super) fn fractions(self) -> [f32; 5] {
        let Self { rows, columns, is_flipped } = self.scaled_to(Size { height: 1, width: 1 });
        [rows.start, columns.start, rows.len, columns.len, is_flipped.into()].map(|number| number as f32)
    }
}

fn center_box(source: Size, size: Size, fraction: f64) -> (Span, Span) {
    let scale = |own: u32, wanted: u32| fraction * f64::from(own) / f64::from(wanted);
    let scale = scale(source.height, size.height).min(scale(source.width, size.width));
    let span = |own: u32, wanted: u32| {
        let span = Span::centered(scale * f64::from(wanted), own);
        // A box that needs no resizing is copied. Half a pixel's shift would only blur it.
        if (scale - 1.0).abs() < 1e-12 { span.on_whole_pixels() } else { span }
    };
    (span(source.height, size.height), span(source.width, size.width))
}

fn random_box(source: Size, area: (f64, f64), ratio: Option<(f64, f64)>, rng: &mut Rng) -> (Span, Span) {
    let (height, width) = (f64::from(source.height), f64::from(source.width));
    let (narrowest, widest) = ratio.unwrap_or((width / height, width / height));
    for _ in 0..ATTEMPTS {
        let mut between = |least: f64, most: f64| least + (most - least) * rng.f64();
        let pixels = height * width * between(area.0, area.1);
        let ratio = between(narrowest.ln(), widest.ln()).exp();
        let (rows, columns) = ((pixels / ratio).sqrt().round(), (pixels * ratio).sqrt().round());
        if (1.0..=height).contains(&rows) && (1.0..=width).contains(&columns) {
            let mut place = |len: f64, whole: u32| Span {
                start: (rng.f64() * (f64::from(whole) - len + 1.0)).floor(),
                len,
                whole,
            };
            return (place(rows, source.height), place(columns, source.width));
        }
    }
    let fallback = |len: f64, whole| Span::centered(len.round().max(1.0), whole).on_whole_pixels();
    (fallback(width / narrowest, source.height), fallback(height * widest, source.width))
}
