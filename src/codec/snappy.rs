//! The two framings of raw Snappy blocks. Both count in big-endian `u32`s and have no magic.
//!
//! - TensorFlow: each block follows its compressed length.
//! - Hadoop: a group's uncompressed total, then such blocks until the total is reached.

use super::Codec;
use super::interface::{Decoder, Failure, Progress};
use crate::frame::HEADER_LEN;
use crate::memory::TryVec;
use crate::memory::buffer::grow;
use crate::proto;

pub(super) struct Snappy {
    /// In Hadoop's framing, the uncompressed bytes left in the group.
    group: Option<usize>,
    /// The compressed length of the block being gathered, once its prefix is in.
    block_len: Option<usize>,
    gathered: Vec<u8>,
    decoded: Vec<u8>,
    delivered: usize,
}

impl Snappy {
    pub(super) fn tensorflow() -> Self {
        Self { group: None, block_len: None, gathered: Vec::new(), decoded: Vec::new(), delivered: 0 }
    }

    pub(super) fn hadoop() -> Self {
        Self { group: Some(0), ..Self::tensorflow() }
    }

    /// Gathers towards the next length or block, acts on it once whole, and returns the bytes taken.
    fn take(&mut self, input: &[u8]) -> Result<usize, Failure> {
        let wanted = self.block_len.unwrap_or(4);
        let taken = input.len().min(wanted - self.gathered.len());
        grow(&mut self.gathered, &input[..taken], wanted)?;
        if self.gathered.len() < wanted {
            return Ok(taken);
        }
        if self.block_len.take().is_some() {
            self.decode_block()?;
        } else {
            let count = u32::from_be_bytes(self.gathered[..].try_into().expect("four bytes")) as usize;
            match &mut self.group {
                Some(left @ 0) => *left = count,
                _ if count == 0 => return Err(Failure::damaged("a block has no bytes")),
                _ => self.block_len = Some(count),
            }
        }
        self.gathered.clear();
        Ok(taken)
    }

    fn decode_block(&mut self) -> Result<(), Failure> {
        let len = snap::raw::decompress_len(&self.gathered).map_err(Failure::damaged)?;
        let most = self.gathered.len() as u64 * Codec::Snappy.most_expansion();
        if len as u64 > most || self.group.is_some_and(|left| len > left) {
            return Err(Failure::damaged(format!(
                "a block of {} bytes claims to hold {len}",
                self.gathered.len()
            )));
        }
        self.decoded.make_room(len.saturating_sub(self.decoded.len()))?;
        self.decoded.resize(len, 0);
        self.delivered = len;
        snap::raw::Decoder::new().decompress(&self.gathered, &mut self.decoded).map_err(Failure::damaged)?;
        self.delivered = 0;
        self.group = self.group.map(|left| left - len);
        Ok(())
    }
}

impl Decoder for Snappy {
    fn decode(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        let taken = if self.delivered == self.decoded.len() { self.take(input) } else { Ok(0) };
        let ready = &self.decoded[self.delivered..];
        let produced = ready.len().min(output.len());
        output[..produced].copy_from_slice(&ready[..produced]);
        self.delivered += produced;
        let at_rest = self.delivered == self.decoded.len()
            && self.gathered.is_empty()
            && self.block_len.is_none()
            && self.group.unwrap_or(0) == 0;
        Progress { consumed: *taken.as_ref().unwrap_or(&0), produced, ended: taken.map(|_| at_rest) }
    }
}

/// The first twelve bytes that a block in TensorFlow's framing decodes to, if its start alone gives them.
///
/// The library decodes only whole blocks, but detection must also recognise a file that is cut
/// inside its first block.
pub(super) fn peek(framed: &[u8]) -> Option<Vec<u8>> {
    let (block_len, block) = framed.split_first_chunk()?;
    let mut block = &block[..block.len().min(u32::from_be_bytes(*block_len) as usize)];
    proto::varint(&mut block).ok().filter(|len| *len >= HEADER_LEN as u64)?;
    let mut bytes = block.iter().copied();
    let mut out = Vec::new();
    while out.len() < HEADER_LEN {
        let tag = usize::from(bytes.next()?);
        let mut number =
            |width| (0..width).try_fold(0, |sum, at| Some(sum | usize::from(bytes.next()?) << (8 * at)));
        let (len, distance) = match tag & 3 {
            0 if tag >> 2 < 60 => ((tag >> 2) + 1, None),
            0 => (number((tag >> 2) - 59)?.saturating_add(1), None),
            1 => ((tag >> 2 & 7) + 4, Some(tag >> 5 << 8 | number(1)?)),
            2 => ((tag >> 2) + 1, Some(number(2)?)),
            _ => ((tag >> 2) + 1, Some(number(4)?)),
        };
        for _ in 0..len.min(HEADER_LEN - out.len()) {
            let byte = match distance {
                None => bytes.next()?,
                Some(distance) => *out.get(out.len().checked_sub(distance)?)?,
            };
            out.push(byte);
        }
    }
    Some(out)
}

/// One block in TensorFlow's framing.
pub(super) fn block(data: &[u8]) -> Vec<u8> {
    let block = snap::raw::Encoder::new().compress_vec(data).expect("a block is far below 4 GiB");
    [&u32::try_from(block.len()).expect("as above").to_be_bytes()[..], &block].concat()
}

/// One block in Hadoop's framing.
pub(super) fn group(data: &[u8]) -> Vec<u8> {
    [&u32::try_from(data.len()).expect("a block is far below 4 GiB").to_be_bytes()[..], &block(data)].concat()
}
