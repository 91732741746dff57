//! The bytes that the caller has fetched for a lane.

use std::collections::VecDeque;
use std::io::{self, Read};

type Piece = Box<dyn AsRef<[u8]> + Send + Sync>;

/// They stay in the pieces that they came in, since joining those would be one more copy of everything.
#[derive(Default)]
pub(crate) struct Supply {
    /// None of them is empty.
    pieces: VecDeque<Piece>,
    /// How much of the first has been read.
    used: usize,
}

impl Supply {
    pub(crate) fn new(pieces: impl IntoIterator<Item: AsRef<[u8]> + Send + Sync + 'static>) -> Self {
        let pieces = pieces.into_iter().filter(|piece| !piece.as_ref().is_empty());
        Self { pieces: pieces.map(|piece| Box::new(piece) as Piece).collect(), used: 0 }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Passes up to `most` bytes to `take`, piece by piece, and returns how many there were.
    pub(crate) fn drain<E>(
        &mut self,
        most: usize,
        mut take: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<usize, E> {
        let mut count = 0;
        while count < most
            && let Some(piece) = self.pieces.front()
        {
            let rest = &(**piece).as_ref()[self.used..];
            let len = rest.len().min(most - count);
            take(&rest[..len])?;
            (count, self.used) = (count + len, self.used + len);
            if len == rest.len() {
                self.pieces.pop_front();
                self.used = 0;
            }
        }
        Ok(count)
    }
}

impl Read for Supply {
    fn read(&mut self, mut buffer: &mut [u8]) -> io::Result<usize> {
        self.drain(buffer.len(), |bytes| io::Write::write_all(&mut buffer, bytes))
    }
}
