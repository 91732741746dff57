//! Resamples a box of a picture, through fast_image_resize, and mirrors pictures.

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::{F32x4, U8, U8x3, U8x4, U16, U16x3};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};

use super::framing::{Framing, Span};
use super::{Filter, Format, ImageSpec, Size};
use crate::memory::{self, Allocated};

/// Resizes the box of `framing` to `size`, and flips it if `framing` says so.
#[derive(Clone, Copy)]
pub(super) struct Resize<'a> {
    pub spec: &'a ImageSpec,
    pub framing: Framing,
    pub format: Format,
    pub size: Size,
    /// Whether the last channel only fills the pixels up, and so need not be treated as alpha.
    pub has_padding: bool,
}

impl Resize<'_> {
    /// `source` is `width` pixels wide, and has just the rows that the box touches.
    pub(super) fn run(
        self,
        source: &[u8],
        width: u32,
        target: &mut [u8],
        resizer: &mut Resizer,
    ) -> Allocated {
        let run = match (self.format.is_deep, self.format.channels) {
            _ if self.spec.filter == Filter::Nearest => Self::pick_nearest,
            (false, 1) => Self::run_as::<U8>,
            (false, 3) => Self::run_as::<U8x3>,
            (false, _) => Self::run_as::<U8x4>,
            (true, 1) => Self::run_as::<U16>,
            (true, 3) => Self::run_as::<U16x3>,
            (true, _) => Self::run_as_floats,
        };
        // A buffer that grows may double.
        memory::backed(2 * self.working_memory(source.len() / self.format.bytes()), || {
            run(self, source, width, target, resizer)
        })?;
        if self.framing.is_flipped {
            mirror(target, self.size.width, self.format);
        }
        Ok(())
    }

    /// The library allocates its weights, the result of its first pass, and a copy with alpha multiplied in.
    fn working_memory(&self, source_pixels: usize) -> usize {
        let (rows, columns) = (self.framing.rows.pixels().len(), self.framing.columns.pixels().len());
        let (height, width) = (self.size.height as usize, self.size.width as usize);
        let first_pass = if self.format.is_deep { rows * width } else { height * columns };
        let copy = if self.format.channels == 4 && !self.has_padding { rows * columns } else { 0 };
        let pixels = match (self.format.is_deep, self.format.channels) {
            // As floats they take twice the room, and both pictures are copied.
            (true, 4) => 2 * (first_pass + copy + source_pixels + height * width),
            _ => first_pass + copy,
        };
        pixels * self.format.bytes() + 128 * (rows + columns + height + width)
    }

    /// The library breaks ties between two pixels in its own way, which would shift columns of a mask.
    fn pick_nearest(self, source: &[u8], width: u32, target: &mut [u8], _: &mut Resizer) {
        let (pixel, is_pillows) = (self.format.bytes(), self.spec.antialiases);
        let left = self.framing.columns.pixels().start as usize;
        let columns: Vec<_> = nearest(self.framing.columns, self.size.width, is_pillows).collect();
        let rows = nearest(self.framing.rows, self.size.height, is_pillows);
        for (row, line) in rows.zip(target.chunks_exact_mut(columns.len() * pixel)) {
            let source = &source[(row * width as usize + left) * pixel..];
            match pixel {
                1 => pick::<1>(source, &columns, line),
                2 => pick::<2>(source, &columns, line),
                3 => pick::<3>(source, &columns, line),
                4 => pick::<4>(source, &columns, line),
                6 => pick::<6>(source, &columns, line),
                _ => pick::<8>(source, &columns, line),
            }
        }
    }

    /// Four channels of 16 bits are rare, and the library's tables for them would add half a megabyte.
    #[expect(clippy::cast_possible_truncation, reason = "the cast saturates, as is meant")]
    fn run_as_floats(self, source: &[u8], width: u32, target: &mut [u8], resizer: &mut Resizer) {
        let source: Vec<f32> =
            source.as_chunks().0.iter().map(|bytes| u16::from_ne_bytes(*bytes).into()).collect();
        let mut floats = vec![0_f32; target.len() / 2];
        self.run_as::<F32x4>(
            bytemuck::cast_slice(&source),
            width,
            bytemuck::cast_slice_mut(&mut floats),
            resizer,
        );
        for (bytes, float) in target.as_chunks_mut().0.iter_mut().zip(floats) {
            *bytes = (float.round() as u16).to_ne_bytes();
        }
    }

    fn run_as<P: PixelTrait>(
        self,
        source: &[u8],
        whole_width: u32,
        target: &mut [u8],
        resizer: &mut Resizer,
    ) {
        const FITS: &str = "the buffers were made for these sizes";
        let (rows, columns) = (self.framing.rows.pixels(), self.framing.columns.pixels());
        let (height, width) = (rows.end - rows.start, columns.end - columns.start);
        let whole = TypedImageRef::<P>::from_buffer(whole_width, height, source).expect(FITS);
        // The filter sees nothing outside the box, as if the picture had been cropped first.
        let source = TypedCroppedImage::from_ref(&whole, columns.start, 0, width, height).expect(FITS);
        let mut target = TypedImage::<P>::from_buffer(self.size.width, self.size.height, target).expect(FITS);
        let ((top, box_height), (left, box_width)) =
            (within_pixels(self.framing.rows), within_pixels(self.framing.columns));
        let options = ResizeOptions::new()
            .resize_alg(algorithm(self.spec))
            // Pillow weighs colours by their alpha, and TensorFlow does not.
            .use_alpha(self.spec.antialiases && !self.has_padding)
            .crop(left, top, box_width, box_height);
        resizer.resize_typed(&source, &mut target, &options).expect(FITS);
    }
}

/// The start and the length of a span, counted from the first pixel that it touches.
fn within_pixels(span: Span) -> (f64, f64) {
    // On this grid all sums are exact, so rounding can neither empty the box nor push it over the edge.
    const STEP: f64 = 1.0 / 65_536.0;
    let pixels = span.pixels();
    let end = f64::from(pixels.end - pixels.start);
    let on_grid = |length: f64| (length / STEP).round() * STEP;
    let start = on_grid(span.start - f64::from(pixels.start)).clamp(0.0, end - STEP);
    (start, on_grid(span.len).clamp(STEP, end - start))
}

/// The pixel under the centre of each of `count` new ones, counted from the first that the span touches.
///
/// Rounding decides the ties. Pillow adds its steps up in 64 bits, and TensorFlow multiplies in 32.
#[expect(clippy::cast_possible_truncation, reason = "rounding is meant")]
fn nearest(span: Span, count: u32, is_pillows: bool) -> impl Iterator<Item = usize> {
    let ((start, len), last) = (within_pixels(span), span.pixels().len() - 1);
    let (step, short_step) = (len / f64::from(count), len as f32 / count as f32);
    (0..count).scan(start + step / 2.0, move |sum, index| {
        let product = start + f64::from((index as f32 + 0.5) * short_step);
        let centre = if is_pillows { std::mem::replace(sum, *sum + step) } else { product };
        Some((centre as usize).min(last))
    })
}

fn pick<const BYTES: usize>(source: &[u8], columns: &[usize], line: &mut [u8]) {
    let (source, line) = (source.as_chunks::<BYTES>().0, line.as_chunks_mut().0);
    line.iter_mut().zip(columns).for_each(|(place, column)| *place = source[*column]);
}

fn algorithm(spec: &ImageSpec) -> ResizeAlg {
    let filter = match spec.filter {
        Filter::Nearest => unreachable!("it is no convolution"),
        Filter::Bilinear => FilterType::Bilinear,
        Filter::Bicubic => FilterType::CatmullRom,
        Filter::Lanczos3 => FilterType::Custom(
            fast_image_resize::Filter::new("lanczos3", lanczos3, 3.0).expect("its support is positive"),
        ),
    };
    if spec.antialiases { ResizeAlg::Convolution(filter) } else { ResizeAlg::Interpolation(filter) }
}

/// The library works out its weights anew for each picture. With its own two sines for each weight, that
/// would be a fifth of the time of a small one.
fn lanczos3(distance: f64) -> f64 {
    /// Taylor's series of `sin(x) / x` in `x²`. Up to π, the later terms are lost in rounding.
    const SERIES: [f64; 14] = {
        let (mut terms, mut n) = ([1.0; 14], 1);
        while n < terms.len() {
            terms[n] = -terms[n - 1] / (2 * n * (2 * n + 1)) as f64;
            n += 1;
        }
        terms
    };
    if distance.abs() >= 3.0 {
        return 0.0;
    }
    let square = (distance * std::f64::consts::FRAC_PI_3).powi(2);
    let pairs = SERIES.as_chunks().0.iter().rev().map(|[even, odd]| even + odd * square);
    let sinc = pairs.fold(0.0, |sum, pair| sum * (square * square) + pair);
    // The sine of three times an angle is `sine * (3 - 4 * sine²)`.
    sinc * sinc * (1.0 - sinc * sinc * square * (4.0 / 3.0))
}

/// Swaps left and right.
pub(super) fn mirror(pixels: &mut [u8], width: u32, format: Format) {
    let reverse: fn(&mut [u8]) = match format.bytes() {
        1 => reverse::<1>,
        2 => reverse::<2>,
        3 => reverse::<3>,
        4 => reverse_words,
        6 => reverse::<6>,
        _ => reverse::<8>,
    };
    pixels.chunks_exact_mut(width as usize * format.bytes()).for_each(reverse);
}

fn reverse<const BYTES: usize>(row: &mut [u8]) {
    row.as_chunks_mut::<BYTES>().0.reverse();
}

/// The compiler reverses integers with vector instructions, but not arrays.
fn reverse_words(row: &mut [u8]) {
    match bytemuck::try_cast_slice_mut::<u8, u32>(row) {
        Ok(pixels) => pixels.reverse(),
        Err(_) => reverse::<4>(row),
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    #[test]
    fn the_series_equals_the_sines() {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        for distance in (-3500..=3500).map(|step| f64::from(step) / 1000.0) {
            let plain = if distance.abs() < 3.0 { sinc(distance) * sinc(distance / 3.0) } else { 0.0 };
            assert!((super::lanczos3(distance) - plain).abs() < 1e-14, "{distance}");
        }
    }
}
