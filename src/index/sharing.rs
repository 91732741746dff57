//! Read-only memory that other processes can share.
//!
//! A forked worker shares any memory that nobody writes to. A spawned one needs a name for it, which
//! only Linux gives without leaving a file behind. Elsewhere each has its own copy.

use std::io::{self, Write};

use crate::memory;
use crate::sys::SealedMemory;

/// A smaller table is not worth a file descriptor.
const SHARE_FROM: usize = 256 << 10;

pub(crate) enum SharedTable {
    Private(Vec<u8>),
    Shared(SealedMemory),
}

impl SharedTable {
    /// The `len` bytes that `write` gives. `name` must stand for their content.
    pub(crate) fn new(
        name: &str,
        len: usize,
        address: Option<&str>,
        write: impl Fn(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let attached = address.and_then(|address| Self::attach(name, address));
        let shared = attached
            .filter(|table| table.bytes().len() == len)
            .or_else(|| (len >= SHARE_FROM).then(|| SealedMemory::new(name, &write).ok())?.map(Self::Shared));
        if let Some(table) = shared {
            return Ok(table);
        }
        let mut bytes = memory::with_capacity(len)?;
        write(&mut bytes)?;
        Ok(Self::Private(bytes))
    }

    /// The table of that name that another process has at `address`, if it can be reached.
    pub(crate) fn attach(name: &str, address: &str) -> Option<Self> {
        SealedMemory::attach(name, address).ok().map(Self::Shared)
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Private(bytes) => bytes,
            Self::Shared(memory) => memory.bytes(),
        }
    }

    pub(crate) fn address(&self) -> Option<String> {
        match self {
            Self::Private(_) => None,
            Self::Shared(memory) => Some(memory.address.clone()),
        }
    }
}
