//! Starts threads, or hands their work to those that an earlier pool has just left.
//!
//! glibc aborts if it has no memory for a thread's local variables or their destructors. So a thread
//! starts only while there is room to spare, and nobody waits on a standard channel, which has such a variable.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::sys;

/// Long enough to last from one training step to the next. Beside a longer step, new threads cost nothing.
const LINGERING: Duration = Duration::from_millis(500);
/// The address space that must be free: a stack, and what other threads may take while this one starts.
const ROOM_TO_START: usize = 16 << 20;

/// It gives back its thread's place in the crew.
type Work = Box<dyn FnOnce() -> Presence + Send>;

/// The threads that wait for work. Nobody waits for this lock for long, because a thread that held it at
/// a fork holds it for good in the child.
static LINGERERS: Mutex<Vec<Arc<Lingerer>>> = Mutex::new(Vec::new());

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
    /// Runs `work` on another thread. One that `lingers` waits a moment for more, so the crew does not join it.
    pub(super) fn start(
        self: &Arc<Self>,
        work: impl FnOnce() + Send + 'static,
        lingers: bool,
    ) -> io::Result<()> {
        lock(&self.members).working += 1;
        let presence = Presence(Arc::clone(self));
        let work: Work = Box::new(move || {
            work();
            presence
        });
        if !lingers {
            return spawn(|| drop(work())).map(|handle| lock(&self.members).handles.push(handle));
        }
        hand_to_lingerer(work).map_or(Ok(()), Lingerer::start)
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

/// The way to a thread that outlives its pool.
struct Lingerer {
    process: u32,
    /// It has inherited these, and must not serve a caller that has been pinned to others.
    cores: [u64; 16],
    mail: Mutex<Mail>,
    has_arrived: Condvar,
}

#[derive(Default)]
struct Mail {
    work: Option<Work>,
    /// Whoever takes it tells the thread to end.
    handle: Option<JoinHandle<()>>,
}

impl Lingerer {
    fn start(first: Work) -> io::Result<()> {
        let (mail, has_arrived) = Default::default();
        let lingerer =
            Arc::new(Self { process: std::process::id(), cores: sys::allowed_cores(), mail, has_arrived });
        // The lock keeps the thread from looking for its handle before that is there.
        let (own, mut mail) = (Arc::clone(&lingerer), lock(&lingerer.mail));
        mail.handle = Some(spawn(move || own.serve(first))?);
        Ok(())
    }

    fn serve(self: Arc<Self>, first: Work) {
        let mut next = Some(first);
        while let Some(work) = next {
            let presence = work();
            // It is listed before it leaves the crew, so that the next pool or fork finds it.
            let is_listed = with_lingerers(|all| all.push(Arc::clone(&self))).is_some();
            drop(presence);
            let is_idle = |mail: &mut Mail| is_listed && mail.work.is_none() && mail.handle.is_some();
            let waited = self.has_arrived.wait_timeout_while(lock(&self.mail), LINGERING, is_idle);
            let (mut mail, _) = waited.unwrap_or_else(PoisonError::into_inner);
            next = mail.work.take();
            if next.is_none() {
                mail.handle = None;
            }
        }
    }

    fn dismiss(&self) {
        let handle = self.mail().and_then(|mut mail| mail.handle.take());
        if let Some(handle) = handle {
            self.has_arrived.notify_one();
            drop(handle.join());
        }
    }

    /// It is `None` if the thread has ended.
    fn mail(&self) -> Option<MutexGuard<'_, Mail>> {
        // After a fork the thread is in the parent, and may have held the lock.
        (self.process == std::process::id()).then(|| lock(&self.mail)).filter(|mail| mail.handle.is_some())
    }
}

/// Gives the work back if no thread lingers.
fn hand_to_lingerer(work: Work) -> Option<Work> {
    while let Some(lingerer) = with_lingerers(Vec::pop).flatten() {
        if lingerer.cores != sys::allowed_cores() {
            lingerer.dismiss();
        } else if let Some(mut mail) = lingerer.mail() {
            mail.work = Some(work);
            drop(mail);
            lingerer.has_arrived.notify_one();
            return None;
        }
    }
    Some(work)
}

/// Ends the threads that wait for work, and waits until they are gone.
pub(crate) fn dismiss_lingerers() {
    with_lingerers(std::mem::take).iter().flatten().for_each(|lingerer| lingerer.dismiss());
}

fn with_lingerers<T>(action: impl FnOnce(&mut Vec<Arc<Lingerer>>) -> T) -> Option<T> {
    sys::lock_briefly(&LINGERERS).map(|mut all| action(&mut all))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
