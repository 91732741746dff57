//! Starts threads, or hands their work to those that an earlier pool has just left.

use std::io;
use std::sync::Mutex;
use std::sync::mpsc::{self, SendError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Long enough to last from one training step to the next. Beside a longer step, new threads cost nothing.
const LINGERING: Duration = Duration::from_millis(500);

type Work = Box<dyn FnOnce() + Send>;

/// The way to each lingering thread, with its process. Nobody waits for this lock for long, because a
/// thread that held it at a fork holds it for good in the child.
static LINGERERS: Mutex<Vec<(u32, SyncSender<Work>)>> = Mutex::new(Vec::new());

/// Runs `work` on another thread. One that `lingers` waits a moment for more, so it cannot be joined.
pub(super) fn start(mut work: Work, lingers: bool) -> io::Result<Option<JoinHandle<()>>> {
    let builder = thread::Builder::new().name("tfrecord".to_owned());
    if !lingers {
        return builder.spawn(work).map(Some);
    }
    while let Some((process, lingerer)) = with_lingerers(Vec::pop).flatten() {
        if process != std::process::id() {
            // Its thread stayed in the parent, and may have held the channel's own lock.
            std::mem::forget(lingerer);
        } else if let Err(SendError(refused)) = lingerer.send(work) {
            work = refused;
        } else {
            return Ok(None);
        }
    }
    builder.spawn(|| linger_after(work)).map(|_| None)
}

fn linger_after(mut work: Work) {
    loop {
        work();
        // With no room in the channel, work is either taken or refused, and never left behind.
        let (sender, receiver) = mpsc::sync_channel(0);
        with_lingerers(|all| all.push((std::process::id(), sender)));
        let Ok(next) = receiver.recv_timeout(LINGERING) else { return };
        work = next;
    }
}

fn with_lingerers<T>(action: impl FnOnce(&mut Vec<(u32, SyncSender<Work>)>) -> T) -> Option<T> {
    crate::sys::lock_briefly(&LINGERERS).map(|mut all| action(&mut all))
}
