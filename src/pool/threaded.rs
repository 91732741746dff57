//! Runs a plan on real threads.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Plan;

/// How long an idle thread watches for work before it sleeps. Waking it would take about as long.
const SPIN: Duration = Duration::from_micros(50);

pub(crate) struct Threaded<P: Plan>(Arc<Shared<P>>);

struct Shared<P: Plan> {
    state: Mutex<State<P>>,
    for_workers: Signal,
    for_caller: Signal,
}

struct State<P: Plan> {
    plan: P,
    /// A task drawn for whichever thread gets to it first.
    offered: Option<P::Task>,
    running: usize,
    idle_workers: usize,
    unstarted_workers: usize,
    workers: Vec<JoinHandle<()>>,
    stopping: bool,
    panic: Option<Box<dyn Any + Send>>,
}

type Guard<'a, P> = MutexGuard<'a, State<P>>;

impl<P: Plan> Threaded<P> {
    pub(crate) fn new(plan: P, threads: usize) -> Self {
        let state = State {
            plan,
            offered: None,
            running: 0,
            idle_workers: 0,
            unstarted_workers: threads - 1,
            workers: Vec::new(),
            stopping: false,
            panic: None,
        };
        Self(Arc::new(Shared {
            state: Mutex::new(state),
            for_workers: Signal::default(),
            for_caller: Signal::default(),
        }))
    }

    /// Changes the plan, and sets the workers to any tasks that result.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut P) -> T) -> T {
        let mut state = self.0.lock();
        let result = change(&mut state.plan);
        self.0.offer(&mut state);
        result
    }

    /// Runs tasks until `ready` gives a value, or until `patience` has run out between two tasks.
    ///
    /// `ready` is also told whether the plan has stalled, with no task running and none to run. It
    /// must then give a value.
    pub(crate) fn wait<T>(
        &self,
        patience: Duration,
        mut ready: impl FnMut(&mut P, bool) -> Option<T>,
    ) -> Option<T> {
        let shared = &self.0;
        let mut started = None;
        let mut state = shared.lock();
        let (mut stalled, mut warm) = (false, false);
        loop {
            if let Some(payload) = state.panic.take() {
                drop(state);
                panic::resume_unwind(payload);
            }
            let value = ready(&mut state.plan, stalled);
            let left = match value {
                None if !patience.is_zero() => {
                    patience.saturating_sub(started.get_or_insert_with(Instant::now).elapsed())
                }
                _ => Duration::ZERO,
            };
            if left.is_zero() {
                shared.offer(&mut state);
                return value;
            }
            let task = state.take_task(warm);
            warm = task.is_some();
            if let Some(task) = task {
                stalled = false;
                state = shared.run(state, task);
            } else if state.running > 0 {
                state = shared.for_caller.wait(shared, state, left);
            } else {
                assert!(!stalled, "the plan has stalled with nothing to deliver");
                stalled = true;
            }
        }
    }
}

impl<P: Plan> Drop for Threaded<P> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.stopping = true;
        let workers = std::mem::take(&mut state.workers);
        self.0.for_workers.changes.fetch_add(1, Ordering::Relaxed);
        drop(state);
        self.0.for_workers.condvar.notify_all();
        for worker in workers {
            // A worker catches its own panics.
            let _ = worker.join();
        }
    }
}

impl<P: Plan> State<P> {
    /// A thread that is `warm` from a task prefers the plan's choice, which likely follows on from it.
    fn take_task(&mut self, warm: bool) -> Option<P::Task> {
        let offered = self.offered.take_if(|_| !warm);
        offered.or_else(|| self.plan.next_task()).or_else(|| self.offered.take())
    }
}

impl<P: Plan> Shared<P> {
    fn lock(&self) -> Guard<'_, P> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If there is a task to spare, gets another thread going on it. That one will offer the next.
    fn offer(self: &Arc<Self>, state: &mut State<P>) {
        let can_start = state.unstarted_workers > 0 && !state.stopping && state.plan.is_worth_threads();
        let has_taker = state.idle_workers > 0 || can_start;
        if state.offered.is_some() || !has_taker {
            return;
        }
        state.offered = state.plan.next_task();
        if state.offered.is_none() {
            return;
        }
        if state.idle_workers > 0 {
            return self.for_workers.raise(state.idle_workers);
        }
        let shared = Arc::clone(self);
        match thread::Builder::new().name("tfrecord".to_owned()).spawn(move || shared.serve()) {
            Ok(worker) => {
                state.workers.push(worker);
                state.unstarted_workers -= 1;
                state.idle_workers += 1;
            }
            // The caller can do all the work, so a process that is out of threads is only slower.
            Err(_) => state.unstarted_workers = 0,
        }
    }

    fn run<'a>(self: &'a Arc<Self>, mut state: Guard<'a, P>, task: P::Task) -> Guard<'a, P> {
        state.running += 1;
        self.offer(&mut state);
        drop(state);
        let done = panic::catch_unwind(AssertUnwindSafe(|| P::run(task)));
        let mut state = self.lock();
        state.running -= 1;
        match done {
            Ok(done) => state.plan.finish(done),
            Err(payload) => state.panic = Some(payload),
        }
        self.for_caller.raise(1);
        state
    }

    fn serve(self: Arc<Self>) {
        let served = panic::catch_unwind(AssertUnwindSafe(|| {
            let mut state = self.lock();
            let mut warm = false;
            while !state.stopping {
                let task = state.take_task(warm);
                warm = task.is_some();
                if let Some(task) = task {
                    state.idle_workers -= 1;
                    state = self.run(state, task);
                    state.idle_workers += 1;
                } else {
                    state = self.for_workers.wait(&self, state, Duration::MAX);
                }
            }
        }));
        if let Err(payload) = served {
            self.lock().panic = Some(payload);
            self.for_caller.raise(1);
        }
    }
}

/// A condition variable that spins before it sleeps. It is raised and awaited under the pool's lock.
#[derive(Default)]
struct Signal {
    changes: AtomicUsize,
    sleepers: AtomicUsize,
    condvar: Condvar,
}

impl Signal {
    /// Alerts one of `waiters` threads, with no system call if one of them is still spinning.
    fn raise(&self, waiters: usize) {
        self.changes.fetch_add(1, Ordering::Relaxed);
        if self.sleepers.load(Ordering::Relaxed) >= waiters {
            self.condvar.notify_one();
        }
    }

    fn wait<'a, P: Plan>(&self, shared: &'a Shared<P>, state: Guard<'a, P>, most: Duration) -> Guard<'a, P> {
        let seen = self.changes.load(Ordering::Relaxed);
        let is_quiet = || self.changes.load(Ordering::Relaxed) == seen;
        drop(state);
        let start = Instant::now();
        while is_quiet() && start.elapsed() < SPIN {
            std::hint::spin_loop();
        }
        let mut state = shared.lock();
        if is_quiet() {
            self.sleepers.fetch_add(1, Ordering::Relaxed);
            state = self.condvar.wait_timeout(state, most).unwrap_or_else(PoisonError::into_inner).0;
            self.sleepers.fetch_sub(1, Ordering::Relaxed);
        }
        state
    }
}
