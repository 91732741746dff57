//! Runs a plan on real threads.
//!
//! One idle worker spins, and the others sleep. Threads are woken and started only after the lock is
//! let go, since either takes far longer than anything else that happens under it.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::Plan;
use super::spawning::Crew;

/// How long an idle thread watches for work before it sleeps. Waking it would take about as long.
const SPIN: Duration = Duration::from_micros(50);
/// How many others a thread sets to work at once. Each of those does the same.
const FAN_OUT: usize = 2;

pub(crate) struct Threaded<P: Plan> {
    shared: Arc<Shared<P>>,
}

struct Shared<P: Plan> {
    state: Mutex<State<P>>,
    /// These count what a spinning worker and a spinning caller look out for.
    offers: AtomicUsize,
    results: AtomicUsize,
    crew: Arc<Crew>,
}

struct State<P: Plan> {
    plan: P,
    /// Tasks drawn for whichever threads get to them first.
    offered: VecDeque<P::Task>,
    running: usize,
    /// The workers that will soon look for a task by themselves: they spin, wake or start.
    alert: usize,
    has_spinner: bool,
    /// The last to fall asleep is woken first, since its cache is the warmest.
    sleepers: Vec<Arc<Sleeper>>,
    sleeping_caller: Option<Thread>,
    unstarted: usize,
    is_stopped: bool,
    /// What the holder of the lock must do once it has let go.
    to_wake: Vec<Thread>,
    to_start: usize,
    panic: Option<Box<dyn Any + Send>>,
}

struct Sleeper {
    thread: Thread,
    is_called: AtomicBool,
}

type Guard<'a, P> = MutexGuard<'a, State<P>>;

impl<P: Plan> Threaded<P> {
    pub(super) fn new(plan: P, threads: usize) -> Self {
        let state = State {
            plan,
            offered: VecDeque::new(),
            running: 0,
            alert: 0,
            has_spinner: false,
            sleepers: Vec::new(),
            sleeping_caller: None,
            unstarted: threads - 1,
            is_stopped: false,
            to_wake: Vec::new(),
            to_start: 0,
            panic: None,
        };
        let (offers, results, crew) = Default::default();
        Self { shared: Arc::new(Shared { state: Mutex::new(state), offers, results, crew }) }
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut P) -> T) -> T {
        let mut state = self.shared.lock();
        let result = change(&mut state.plan);
        self.shared.offer_and_unlock(state);
        result
    }

    pub(super) fn wait<T>(
        &self,
        patience: Duration,
        mut ready: impl FnMut(&mut P, bool) -> Option<T>,
    ) -> Option<T> {
        let shared = &self.shared;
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
                shared.offer_and_unlock(state);
                return value;
            }
            let task = state.take_task(warm);
            warm = task.is_some();
            if let Some(task) = task {
                stalled = false;
                state = shared.run(state, task);
            } else if state.running > 0 {
                state = shared.await_result(state, left);
            } else {
                assert!(!stalled, "the plan has stalled with nothing to deliver");
                stalled = true;
            }
        }
    }
}

impl<P: Plan> Drop for Threaded<P> {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.is_stopped = true;
        while state.wake_worker() {}
        self.shared.offers.fetch_add(1, Ordering::Relaxed);
        self.shared.unlock(state);
        // If a worker is too late, it drops the plan when it comes back.
        self.shared.crew.wait(P::PATIENCE_AT_END);
    }
}

impl<P: Plan> State<P> {
    /// A thread that is `warm` from a task prefers the plan's choice, which likely follows on from it.
    fn take_task(&mut self, warm: bool) -> Option<P::Task> {
        let offered = if warm { None } else { self.offered.pop_front() };
        offered.or_else(|| self.plan.next_task()).or_else(|| self.offered.pop_front())
    }

    fn wake_worker(&mut self) -> bool {
        let Some(sleeper) = self.sleepers.pop() else { return false };
        sleeper.is_called.store(true, Ordering::Relaxed);
        self.to_wake.push(sleeper.thread.clone());
        self.alert += 1;
        true
    }
}

impl<P: Plan> Shared<P> {
    fn lock(&self) -> Guard<'_, P> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn unlock(self: &Arc<Self>, mut state: Guard<'_, P>) {
        let (to_wake, to_start) = (std::mem::take(&mut state.to_wake), std::mem::take(&mut state.to_start));
        let lingers = to_start > 0 && state.plan.is_one_of_many();
        drop(state);
        to_wake.iter().for_each(Thread::unpark);
        (0..to_start).for_each(|_| self.start_worker(lingers));
    }

    /// If there are tasks to spare, gets other threads going on them.
    fn offer_and_unlock(self: &Arc<Self>, mut state: Guard<'_, P>) {
        for _ in 0..FAN_OUT {
            let needs_another = state.offered.len() >= state.alert;
            let can_start = state.unstarted > 0 && state.plan.is_worth_threads();
            if state.is_stopped || (needs_another && state.sleepers.is_empty() && !can_start) {
                break;
            }
            let Some(task) = state.plan.next_task() else { break };
            state.offered.push_back(task);
            self.offers.fetch_add(1, Ordering::Relaxed);
            if needs_another && !state.wake_worker() {
                state.unstarted -= 1;
                state.to_start += 1;
                state.alert += 1;
            }
        }
        self.unlock(state);
    }

    fn start_worker(self: &Arc<Self>, lingers: bool) {
        let shared = Arc::clone(self);
        // The caller can do all the work, so a process that is out of threads is only slower.
        if self.crew.start(move || shared.serve(), lingers).is_err() {
            let mut state = self.lock();
            (state.unstarted, state.alert) = (0, state.alert - 1);
        }
    }

    fn run<'a>(self: &'a Arc<Self>, mut state: Guard<'a, P>, task: P::Task) -> Guard<'a, P> {
        state.running += 1;
        self.offer_and_unlock(state);
        let done = panic::catch_unwind(AssertUnwindSafe(|| P::run(task)));
        let mut state = self.lock();
        state.running -= 1;
        match done {
            Ok(done) => state.plan.finish(done),
            Err(payload) => state.panic = Some(payload),
        }
        self.tell_caller(&mut state);
        state
    }

    fn tell_caller(&self, state: &mut State<P>) {
        self.results.fetch_add(1, Ordering::Relaxed);
        state.to_wake.extend(state.sleeping_caller.take());
    }

    fn serve(self: &Arc<Self>) {
        let served = panic::catch_unwind(AssertUnwindSafe(|| {
            let sleeper = Arc::new(Sleeper { thread: thread::current(), is_called: AtomicBool::new(false) });
            let mut state = self.lock();
            state.alert -= 1;
            let (mut warm, mut has_spun) = (false, false);
            while !state.is_stopped {
                let task = state.take_task(warm);
                warm = task.is_some();
                (state, has_spun) = match task {
                    Some(task) => (self.run(state, task), false),
                    None if has_spun || state.has_spinner => (self.sleep(state, &sleeper), false),
                    None => self.await_offer(state),
                };
            }
        }));
        if let Err(payload) = served {
            let mut state = self.lock();
            state.panic = Some(payload);
            self.tell_caller(&mut state);
            self.unlock(state);
        }
    }

    /// Also returns whether the wait was in vain.
    fn await_offer<'a>(self: &'a Arc<Self>, mut state: Guard<'a, P>) -> (Guard<'a, P>, bool) {
        (state.has_spinner, state.alert) = (true, state.alert + 1);
        let (mut state, is_quiet) = self.spin(state, &self.offers);
        (state.has_spinner, state.alert) = (false, state.alert - 1);
        (state, is_quiet)
    }

    fn sleep<'a>(self: &'a Arc<Self>, mut state: Guard<'a, P>, sleeper: &Arc<Sleeper>) -> Guard<'a, P> {
        state.sleepers.push(Arc::clone(sleeper));
        self.unlock(state);
        while !sleeper.is_called.swap(false, Ordering::Relaxed) {
            thread::park();
        }
        let mut state = self.lock();
        state.alert -= 1;
        state
    }

    fn await_result<'a>(self: &'a Arc<Self>, state: Guard<'a, P>, most: Duration) -> Guard<'a, P> {
        let (mut state, is_quiet) = self.spin(state, &self.results);
        if is_quiet {
            state.sleeping_caller = Some(thread::current());
            drop(state);
            thread::park_timeout(most);
            state = self.lock();
            state.sleeping_caller = None;
        }
        state
    }

    /// Watches a counter for a moment without the lock, and also returns whether it has stayed the same.
    fn spin<'a>(self: &'a Arc<Self>, state: Guard<'a, P>, counter: &AtomicUsize) -> (Guard<'a, P>, bool) {
        let seen = counter.load(Ordering::Relaxed);
        let is_quiet = || counter.load(Ordering::Relaxed) == seen;
        self.unlock(state);
        let start = Instant::now();
        while is_quiet() && start.elapsed() < SPIN {
            std::hint::spin_loop();
        }
        let state = self.lock();
        (state, is_quiet())
    }
}
