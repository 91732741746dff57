//! Starts threads, or hands their work to those that an earlier pool has just left.
//!
//! glibc aborts if it has no memory for a thread's local variables or their destructors. So a thread
//! starts only while there is room to spare, and nobody waits on a standard channel, which has such a variable.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Long enough to last from one training step to the next. Beside a longer step, new threads cost nothing.
const LINGERING: Duration = Duration::from_millis(500);
/// The address space that must be free: a stack, and what other threads may take while this one starts.
const ROOM_TO_START: usize = 16 << 20;

type Work = Box<dyn FnOnce() + Send>;

/// The way to each lingering thread, with its process. Nobody waits for this lock for long, because a
/// thread that held it at a fork holds it for good in the child.
static LINGERERS: Mutex<Vec<(u32, Arc<Mailbox>)>> = Mutex::new(Vec::new());

/// The threads that work for one pool.
#[derive(Default)]
pub(super) struct Crew {
    members: Mutex<Members>,
    has_left: Condvar,
}

#[derive(Default)]
struct Members {
    working: usize,
    handles: Vec<JoinHandle<()>>,
}

/// Counts as a working member until it is dropped.
struct Presence(Arc<Crew>);

impl Drop for Presence {
    fn drop(&mut self) {
        lock(&self.0.members).working -= 1;
        self.0.has_left.notify_all();
    }
}

impl Crew {
    /// Runs `work` on another thread. One that `lingers` waits a moment for more, so it is never joined.
    pub(super) fn start(
        self: &Arc<Self>,
        work: impl FnOnce() + Send + 'static,
        lingers: bool,
    ) -> io::Result<()> {
        lock(&self.members).working += 1;
        let presence = Presence(Arc::clone(self));
        let work: Work = Box::new(move || {
            work();
            drop(presence);
        });
        if !lingers {
            return spawn(work).map(|handle| lock(&self.members).handles.push(handle));
        }
        hand_to_lingerer(work).map_or(Ok(()), |work| spawn(|| linger_after(work)).map(drop))
    }

    /// Waits until all the work has ended and been dropped, or until `patience` has run out.
    pub(super) fn wait(&self, patience: Duration) {
        let waited = self.has_left.wait_timeout_while(lock(&self.members), patience, |all| all.working > 0);
        let (mut members, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if members.working == 0 {
            // A worker catches its own panics.
            members.handles.drain(..).for_each(|handle| drop(handle.join()));
        }
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    memmap2::MmapMut::map_anon(ROOM_TO_START)?;
    thread::Builder::new().name("tfrecord".to_owned()).spawn(work)
}

#[derive(Default)]
struct Mailbox {
    mail: Mutex<Mail>,
    has_arrived: Condvar,
}

#[derive(Default)]
struct Mail {
    work: Option<Work>,
    is_closed: bool,
}

/// Gives the work back if no thread lingers.
fn hand_to_lingerer(work: Work) -> Option<Work> {
    while let Some((process, mailbox)) = with_lingerers(Vec::pop).flatten() {
        // After a fork its thread is in the parent, and may have held the mailbox's lock.
        if process == std::process::id()
            && let mut mail = lock(&mailbox.mail)
            && !mail.is_closed
        {
            mail.work = Some(work);
            drop(mail);
            mailbox.has_arrived.notify_one();
            return None;
        }
    }
    Some(work)
}

fn linger_after(first: Work) {
    let mut next = Some(first);
    while let Some(work) = next {
        work();
        let mailbox = Arc::new(Mailbox::default());
        with_lingerers(|all| all.push((std::process::id(), Arc::clone(&mailbox))));
        let waited = mailbox
            .has_arrived
            .wait_timeout_while(lock(&mailbox.mail), LINGERING, |mail| mail.work.is_none());
        let (mut mail, _) = waited.unwrap_or_else(PoisonError::into_inner);
        (next, mail.is_closed) = (mail.work.take(), true);
    }
}

fn with_lingerers<T>(action: impl FnOnce(&mut Vec<(u32, Arc<Mailbox>)>) -> T) -> Option<T> {
    crate::sys::lock_briefly(&LINGERERS).map(|mut all| action(&mut all))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
