//! Changes the channels and the depth of pixels. Channels change as in Pillow's `convert`.

use bytemuck::Pod;

use super::Format;
use crate::cpu;

/// With `keeps_values`, eight bits become sixteen without being scaled to the wider range.
pub(super) fn convert(source: &[u8], from: Format, target: &mut [u8], to: Format, keeps_values: bool) {
    let channels = (from.channels, to.channels);
    let factor = if keeps_values { 1 } else { 257 };
    match (from.is_deep, to.is_deep) {
        // Every resized JPEG comes this way.
        (false, false) if channels == (4, 3) => cpu::vectorized(
            #[inline(always)]
            || drop_alpha(source, target),
        ),
        (false, false) => by_channels(source, target, channels, |value: u8| value),
        (false, true) => by_channels(source, target, channels, |value: u8| u16::from(value) * factor),
        (true, false) => by_channels(source, target, channels, |value: u16| value.to_be_bytes()[0]),
        (true, true) => by_channels(source, target, channels, |value: u16| value),
    }
}

#[inline(always)]
fn drop_alpha(source: &[u8], target: &mut [u8]) {
    for (place, [red, green, blue, _]) in target.as_chunks_mut().0.iter_mut().zip(source.as_chunks().0) {
        *place = [*red, *green, *blue];
    }
}

trait Value: Pod + Into<u64> + TryFrom<u64> {
    const OPAQUE: Self;
}

impl Value for u8 {
    const OPAQUE: Self = Self::MAX;
}

impl Value for u16 {
    const OPAQUE: Self = Self::MAX;
}

fn by_channels<S: Value, T: Value>(
    source: &[u8],
    target: &mut [u8],
    channels: (usize, usize),
    cast: impl Fn(S) -> T,
) {
    let (source, target) = (bytemuck::cast_slice(source), bytemuck::cast_slice_mut(target));
    match channels.0 {
        1 => from_rgba(source, target, channels.1, |[grey]| [grey, grey, grey, S::OPAQUE].map(&cast)),
        2 => from_rgba(source, target, channels.1, |[grey, alpha]| [grey, grey, grey, alpha].map(&cast)),
        3 => from_rgba(source, target, channels.1, |[red, green, blue]| {
            [red, green, blue, S::OPAQUE].map(&cast)
        }),
        _ => from_rgba(source, target, channels.1, |rgba| rgba.map(&cast)),
    }
}

fn from_rgba<const N: usize, S: Value, T: Value>(
    source: &[S],
    target: &mut [T],
    channels: usize,
    as_rgba: impl Fn([S; N]) -> [T; 4],
) {
    let pixels = source.as_chunks().0.iter().map(|pixel| as_rgba(*pixel));
    match channels {
        1 => store(target, pixels.map(|pixel| [luma(pixel)])),
        2 => store(target, pixels.map(|pixel| [luma(pixel), pixel[3]])),
        3 => store(target, pixels.map(|[red, green, blue, _]| [red, green, blue])),
        _ => store(target, pixels),
    }
}

fn store<const N: usize, T>(target: &mut [T], pixels: impl Iterator<Item = [T; N]>) {
    target.as_chunks_mut().0.iter_mut().zip(pixels).for_each(|(place, pixel)| *place = pixel);
}

/// The weights of ITU-R 601, in 65,536ths. They add up to one, so grey stays as it is.
fn luma<T: Value>([red, green, blue, _]: [T; 4]) -> T {
    let sum = red.into() * 19_595 + green.into() * 38_470 + blue.into() * 7_471;
    T::try_from((sum + (1 << 15)) >> 16).unwrap_or(T::OPAQUE)
}
