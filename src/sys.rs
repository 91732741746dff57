//! What differs between platforms, one function each.
#![allow(unsafe_code)]

use std::fs::{File, Metadata};
use std::io;
use std::time::SystemTime;

/// Reads at an offset. Unlike a memory map, this reports a file that shrinks instead of crashing,
/// and unlike `read` it shares no position between threads or forked processes.
pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, offset);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
}

/// Tells a file from another that has since taken its name.
pub(crate) fn identity(metadata: &Metadata) -> (u64, Option<SystemTime>) {
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    let inode = 0;
    (inode, metadata.created().ok())
}

/// How many files the process may have open.
pub(crate) fn descriptor_limit() -> usize {
    #[cfg(unix)]
    {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call only writes to `limit`. If it fails, the limit stays zero, which is safe.
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) };
        usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
    }
    #[cfg(not(unix))]
    8192
}

/// Closes a file and reports a failure, which is where network file systems report lost writes.
pub(crate) fn close(file: File) -> io::Result<()> {
    #[cfg(unix)]
    // SAFETY: `into_raw_fd` gives up ownership, so the descriptor is open and is closed only here.
    if unsafe { libc::close(std::os::fd::IntoRawFd::into_raw_fd(file)) } != 0 {
        return Err(io::Error::last_os_error());
    }
    #[cfg(not(unix))]
    drop(file);
    Ok(())
}
