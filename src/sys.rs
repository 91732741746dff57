//! What differs between platforms, one function each.
#![allow(unsafe_code)]

use std::fs::{File, Metadata};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::SystemTime;

/// Reads at an offset. Unlike a memory map, this reports a file that shrinks instead of crashing,
/// and unlike `read` it shares no position between threads or forked processes.
pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, offset);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
}

/// Takes a lock that outlives a fork. It soon gives up, since a thread that held it then holds it for good.
pub(crate) fn lock_briefly<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    // Yielding lets a holder go on who has lost its core.
    let pause = |attempt| if attempt < 64 { std::hint::spin_loop() } else { std::thread::yield_now() };
    (0..96).find_map(|attempt| mutex.try_lock().inspect_err(|_| pause(attempt)).ok())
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

/// The cores that this thread may run on, as bits. They are all zero where the system does not tell.
pub(crate) fn allowed_cores() -> [u64; 16] {
    #[cfg(target_os = "linux")]
    {
        let mut cores = [0; 16];
        // SAFETY: the call writes no more than the size that it is given.
        unsafe { libc::sched_getaffinity(0, size_of_val(&cores), cores.as_mut_ptr().cast()) };
        cores
    }
    #[cfg(not(target_os = "linux"))]
    [0; 16]
}

/// The size of the third-level cache that one core can use, if the system tells.
pub(crate) fn cache_size() -> Option<usize> {
    // glibc's `sysconf` can give the sum of all of a processor's caches instead.
    let size = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").ok()?;
    size.trim().strip_suffix('K')?.parse::<usize>().ok()?.checked_mul(1 << 10)
}

/// How often this thread has had to wait for something. It stays zero where the system does not tell.
pub(crate) fn times_asleep() -> std::ffi::c_long {
    #[cfg(target_os = "linux")]
    // SAFETY: the struct is plain numbers, and the call only writes to it.
    unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
        usage.ru_nvcsw
    }
    #[cfg(not(target_os = "linux"))]
    0
}

/// Asks for a part of a file to be brought into the page cache, without waiting for it.
pub(crate) fn read_soon(file: &File, offset: u64, len: u64) {
    #[cfg(target_os = "linux")]
    if let (Ok(offset), Ok(len)) = (offset.try_into(), len.try_into()) {
        // SAFETY: this is only advice, on a descriptor that is open.
        unsafe {
            libc::posix_fadvise(std::os::fd::AsRawFd::as_raw_fd(file), offset, len, libc::POSIX_FADV_WILLNEED)
        };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, offset, len);
}

/// Has the allocator keep freed memory for the next large batch of objects, instead of returning it.
///
/// glibc keeps twice the largest block, of up to 32 MiB, that the process has ever freed. Without
/// one, a consumer that lets go of each batch of images faults it in anew, at a third of the speed.
pub(crate) fn keep_freed_memory(batch_bytes: usize) {
    static ONCE: AtomicBool = AtomicBool::new(false);
    if cfg!(target_env = "gnu") && batch_bytes >= 256 << 10 && !ONCE.swap(true, Ordering::Relaxed) {
        let mut block = Vec::<u8>::new();
        let _ = block.try_reserve_exact(30 << 20);
        std::hint::black_box(block);
    }
}

/// Memory with a name, sealed so that it can neither change nor shrink under those who map it.
pub(crate) struct SealedMemory {
    map: memmap2::Mmap,
    /// Where other processes find it, for as long as `_file` is open.
    pub address: String,
    _file: File,
}

impl SealedMemory {
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.map
    }
}

#[cfg(target_os = "linux")]
impl SealedMemory {
    const SEALS: libc::c_int = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_WRITE;

    pub(crate) fn new(
        name: &str,
        write: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        use std::os::fd::{FromRawFd, RawFd};
        let (name, flags) = (std::ffi::CString::new(name)?, libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING);
        // SAFETY: the name is a C string. The call is made directly since older C libraries lack it.
        let made = unsafe { libc::syscall(libc::SYS_memfd_create, name.as_ptr(), flags) };
        let descriptor =
            RawFd::try_from(made).ok().filter(|made| *made >= 0).ok_or_else(io::Error::last_os_error)?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let mut file = unsafe { File::from_raw_fd(descriptor) };
        write(&mut file)?;
        // SAFETY: the descriptor is open. `map` checks that this took effect.
        unsafe { libc::fcntl(descriptor, libc::F_ADD_SEALS, Self::SEALS) };
        Self::map(file)
    }

    /// Maps what another process made under `name`. The address may mean anything by now, or nothing.
    pub(crate) fn attach(name: &str, address: &str) -> io::Result<Self> {
        if std::fs::read_link(address)?.as_os_str() != &*format!("/memfd:{name} (deleted)") {
            return Err(io::ErrorKind::NotFound.into());
        }
        Self::map(File::open(address)?)
    }

    fn map(file: File) -> io::Result<Self> {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(&file);
        // SAFETY: the descriptor is open.
        if unsafe { libc::fcntl(descriptor, libc::F_GET_SEALS) }.max(0) & Self::SEALS != Self::SEALS {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // SAFETY: the seals rule out any change. A private mapping that is only read shares its pages.
        let map = unsafe { memmap2::MmapOptions::new().map_copy_read_only(&file)? };
        Ok(Self { map, address: format!("/proc/{}/fd/{descriptor}", std::process::id()), _file: file })
    }
}

#[cfg(not(target_os = "linux"))]
impl SealedMemory {
    pub(crate) fn new(_: &str, _: impl FnOnce(&mut dyn io::Write) -> io::Result<()>) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn attach(_: &str, _: &str) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
