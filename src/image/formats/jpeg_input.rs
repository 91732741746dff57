//! The bytes of a JPEG, as its decoder reads them.

use std::io::{BufRead, Cursor};

use zune_jpeg::zune_core::bytestream::{ZByteIoError, ZByteReaderTrait, ZSeekFrom};

/// The library's own reader can put a few bytes together from several reads. So they pass through the
/// stack in its innermost loop, where this one keeps them in a register. That saves 7% of the time.
pub(super) struct Input<'a>(pub Cursor<&'a [u8]>);

impl ZByteReaderTrait for Input<'_> {
    #[inline(always)]
    fn peek_exact_bytes(&mut self, bytes: &mut [u8]) -> Result<(), ZByteIoError> {
        let rest = self.0.fill_buf()?;
        let Some(wanted) = rest.get(..bytes.len()) else {
            return Err(ZByteIoError::NotEnoughBytes(rest.len(), bytes.len()));
        };
        bytes.copy_from_slice(wanted);
        Ok(())
    }

    #[inline(always)]
    fn read_exact_bytes(&mut self, bytes: &mut [u8]) -> Result<(), ZByteIoError> {
        self.peek_exact_bytes(bytes)?;
        self.0.consume(bytes.len());
        Ok(())
    }

    #[inline(always)]
    fn read_byte_no_error(&mut self) -> u8 {
        self.0.read_byte_no_error()
    }

    fn read_bytes(&mut self, bytes: &mut [u8]) -> Result<usize, ZByteIoError> {
        self.0.read_bytes(bytes)
    }

    fn peek_bytes(&mut self, bytes: &mut [u8]) -> Result<usize, ZByteIoError> {
        self.0.peek_bytes(bytes)
    }

    #[inline(always)]
    fn z_seek(&mut self, from: ZSeekFrom) -> Result<u64, ZByteIoError> {
        self.0.z_seek(from)
    }

    fn is_eof(&mut self) -> Result<bool, ZByteIoError> {
        self.0.is_eof()
    }

    fn z_position(&mut self) -> Result<u64, ZByteIoError> {
        self.0.z_position()
    }

    fn read_remaining(&mut self, sink: &mut Vec<u8>) -> Result<usize, ZByteIoError> {
        self.0.read_remaining(sink)
    }
}
