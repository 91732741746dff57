//! Each codec's library as a [`Decoder`].

use zstd::stream::raw::Operation as _;
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;

use super::Codec;
use super::inflate::Inflate;
use super::interface::{Decoder, Failure, Progress};
use super::snappy::Snappy;

/// The largest window that a zstd or xz stream may ask for, so that a header cannot exhaust memory.
const WINDOW_LOG_MAX: u32 = 28;

/// The decoder for a codec, or `None` for uncompressed data.
pub(super) fn decoder(codec: Codec, notes_seek_points: bool) -> Option<Box<dyn Decoder>> {
    Some(match codec {
        Codec::None => return None,
        Codec::Gzip | Codec::Zlib => Box::new(Inflate::new(codec, notes_seek_points)),
        Codec::Snappy => Box::new(Snappy::tensorflow()),
        Codec::HadoopSnappy => Box::new(Snappy::hadoop()),
        Codec::Zstd => Box::new(Zstd::new()),
        Codec::Bzip2 => Box::new(Bzip2(bzip2::Decompress::new(false))),
        Codec::Xz => Box::new(Xz(None)),
    })
}

impl Failure {
    /// The library reports zstd's errors only by their names.
    fn of_zstd(error: std::io::Error) -> Self {
        let code = (ZSTD_ErrorCode::ZSTD_error_memory_allocation as usize).wrapping_neg();
        let reason = error.to_string();
        if reason == zstd::zstd_safe::get_error_name(code) { Self::NoMemory } else { Self::Damaged(reason) }
    }

    fn of_xz(error: liblzma::stream::Error) -> Self {
        if error == liblzma::stream::Error::Mem { Self::NoMemory } else { Self::damaged(error) }
    }
}

impl Progress {
    /// From a library's running totals of input and output.
    fn between(before: (u64, u64), after: (u64, u64), ended: Result<bool, Failure>) -> Self {
        let step = |from, to: u64| usize::try_from(to - from).expect("bounded by a slice");
        Self { consumed: step(before.0, after.0), produced: step(before.1, after.1), ended }
    }
}

struct Zstd {
    state: zstd::stream::raw::Decoder<'static>,
    /// How much input the next call may take.
    ration: usize,
}

impl Zstd {
    fn new() -> Self {
        let mut state = zstd::stream::raw::Decoder::new().expect("a decoder needs no dictionary");
        let window = zstd::stream::raw::DParameter::WindowLogMax(WINDOW_LOG_MAX);
        state.set_parameter(window).expect("the limit is in range");
        Self { state, ration: 1 }
    }
}

impl Decoder for Zstd {
    fn decode(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        // A failing call does not report its output. So that no intact block goes down with a
        // damaged one, no call sees past the current block, and pending output is drained alone.
        const BLOCK_HEADER: usize = 3;
        let drained = self.state.run_on_buffers(&[], output);
        let outcome = match drained {
            Ok(status) if status.bytes_written == 0 && !input.is_empty() => {
                self.state.run_on_buffers(&input[..input.len().min(self.ration)], output)
            }
            other => other,
        };
        match outcome {
            Ok(status) => {
                self.ration = status.remaining.saturating_sub(BLOCK_HEADER).max(1);
                Progress {
                    consumed: status.bytes_read,
                    produced: status.bytes_written,
                    ended: Ok(status.remaining == 0),
                }
            }
            Err(error) => Progress { consumed: 0, produced: 0, ended: Err(Failure::of_zstd(error)) },
        }
    }
}

struct Bzip2(bzip2::Decompress);

impl Decoder for Bzip2 {
    fn decode(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        let before = (self.0.total_in(), self.0.total_out());
        let ended = match self.0.decompress(input, output) {
            Ok(bzip2::Status::MemNeeded) => Err(Failure::NoMemory),
            Ok(status) => Ok(status == bzip2::Status::StreamEnd),
            Err(error) => Err(Failure::damaged(error)),
        };
        let progress = Progress::between(before, (self.0.total_in(), self.0.total_out()), ended);
        if progress.ended == Ok(true) {
            self.0 = bzip2::Decompress::new(false);
        }
        progress
    }
}

/// `None` between streams, where the format allows zero padding.
struct Xz(Option<liblzma::stream::Stream>);

impl Decoder for Xz {
    fn decode(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        let idle = |consumed, ended| Progress { consumed, produced: 0, ended };
        let state = match &mut self.0 {
            Some(state) => state,
            None if input.first().is_none_or(|byte| *byte == 0) => {
                return idle(input.iter().take_while(|byte| **byte == 0).count(), Ok(true));
            }
            None => match liblzma::stream::Stream::new_stream_decoder((1 << WINDOW_LOG_MAX) + (1 << 20), 0) {
                Ok(state) => self.0.insert(state),
                Err(error) => return idle(0, Err(Failure::of_xz(error))),
            },
        };
        let before = (state.total_in(), state.total_out());
        let status = state.process(input, output, liblzma::stream::Action::Run);
        let ended = status.map(|status| status == liblzma::stream::Status::StreamEnd).map_err(Failure::of_xz);
        let progress = Progress::between(before, (state.total_in(), state.total_out()), ended);
        if progress.ended == Ok(true) {
            self.0 = None;
        }
        progress
    }
}
