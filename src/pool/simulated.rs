//! Runs a plan on virtual cores, for `benches/scaling.py` and for tests of the scheduler.
//!
//! Every real task runs once, on the caller's thread, at the moment when a virtual core takes it. The
//! plan gets its result when the virtual clock has moved on by as long as the task took. Time under the
//! lock is serial, and so is the caller's time between its calls.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Plan;
use crate::memory::ThreadTag;

/// What it takes for the lock, and the plan's hottest data, to move from one core to another.
const HANDOVER: Duration = Duration::from_nanos(200);
/// What it takes for an idle core to start on a task.
const WAKING: Duration = Duration::from_micros(20);

/// Where the virtual time went.
#[derive(Clone, Copy, Default)]
pub(crate) struct Times {
    /// From the start to the end.
    pub elapsed: Duration,
    /// What the caller did between its calls to the pool.
    pub caller: Duration,
    pub lock: Duration,
    pub tasks: Duration,
}

/// Makes up how long each task and each absence of the caller takes, so that a run can be repeated.
pub(crate) type Draw = Box<dyn FnMut() -> Duration>;

struct Clock {
    times: Times,
    draw: Option<Draw>,
    /// When the caller last returned from a pool.
    left: Instant,
}

impl Clock {
    fn count(&mut self, measured: Duration) -> Duration {
        self.draw.as_mut().map_or(measured, |draw| draw())
    }
}

thread_local! {
    static CLOCK: RefCell<Option<Clock>> = const { RefCell::new(None) };
}

/// Runs `work`. Every pool that it makes is simulated, and must not be used afterwards.
pub(crate) fn simulate<T>(draw: Option<Draw>, work: impl FnOnce() -> T) -> (T, Times) {
    CLOCK.set(Some(Clock { times: Times::default(), draw, left: Instant::now() }));
    let value = work();
    as_caller(|_| {});
    (value, CLOCK.take().expect("simulations do not nest").times)
}

/// Runs `work` with tasks that finish in an order which follows from `seed`. A few take far longer than the rest.
#[cfg(test)]
pub(crate) fn shuffled<T>(seed: u64, work: impl FnOnce() -> T) -> T {
    let mut random = fastrand::Rng::with_seed(seed);
    let draw = move || Duration::from_micros(random.u64(..100) << [0, 0, 0, 3, 3, 8][random.usize(..6)]);
    simulate(Some(Box::new(draw)), work).0
}

pub(super) fn is_on() -> bool {
    CLOCK.with_borrow(Option::is_some)
}

fn with_clock<T>(action: impl FnOnce(&mut Clock) -> T) -> T {
    CLOCK.with_borrow_mut(|clock| action(clock.as_mut().expect("a simulation is on")))
}

/// Runs a call to a pool, which gets the caller's virtual time and may move it on.
fn as_caller<T>(call: impl FnOnce(&mut Duration) -> T) -> T {
    let mut now = with_clock(|clock| {
        let took = clock.count(clock.left.elapsed());
        clock.times.caller += took;
        clock.times.elapsed + took
    });
    let value = call(&mut now);
    with_clock(|clock| (clock.times.elapsed, clock.left) = (now, Instant::now()));
    value
}

/// Runs a task that starts at `now`, and returns its result with the time of its end.
fn run<P: Plan>(task: P::Task, now: Duration) -> (P::Done, Duration) {
    let start = Instant::now();
    let (done, took) = (P::run(task), start.elapsed());
    with_clock(|clock| {
        let took = clock.count(took);
        clock.times.tasks += took;
        (done, now + took)
    })
}

pub(crate) struct Simulated<P: Plan>(Box<Mutex<Cores<P>>>);

struct Cores<P: Plan> {
    plan: P,
    has_workers: bool,
    /// The last to fall idle is the first to get a task.
    idle: Vec<ThreadTag>,
    /// The workers' results, by the time at which they are due and then by the order in which they began.
    running: BTreeMap<(Duration, u64), (ThreadTag, P::Done)>,
    started: u64,
    lock_is_free: Duration,
}

impl<P: Plan> Simulated<P> {
    pub(super) fn new(plan: P, threads: usize) -> Self {
        let (running, lock_is_free) = Default::default();
        let (has_workers, idle) = (threads > 1, (1..threads).map(|_| ThreadTag::unused()).collect());
        Self(Box::new(Mutex::new(Cores { plan, has_workers, idle, running, started: 0, lock_is_free })))
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut P) -> T) -> T {
        as_caller(|now| self.cores().visit(now, change))
    }

    /// Any patience at all is without limit here.
    pub(super) fn wait<T>(
        &self,
        patience: Duration,
        mut ready: impl FnMut(&mut P, bool) -> Option<T>,
    ) -> Option<T> {
        let (mut cores, mut done, mut stalled) = (self.cores(), None, false);
        as_caller(|now| {
            loop {
                let (value, task) = cores.visit(now, |plan| {
                    done.take().into_iter().for_each(|done| plan.finish(done));
                    let value = ready(plan, stalled);
                    let waits = value.is_none() && !patience.is_zero();
                    (value, waits.then(|| plan.next_task()).flatten())
                });
                if value.is_some() || patience.is_zero() {
                    return value;
                } else if let Some(task) = task {
                    let (result, end) = run::<P>(task, *now);
                    (done, *now, stalled) = (Some(result), end, false);
                } else if let Some(((due, _), _)) = cores.running.first_key_value() {
                    *now = (*now).max(*due);
                } else {
                    assert!(!stalled, "the plan has stalled with nothing to deliver");
                    stalled = true;
                }
            }
        })
    }

    fn cores(&self) -> MutexGuard<'_, Cores<P>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<P: Plan> Cores<P> {
    /// Lets the workers catch up with the caller, who then takes the lock.
    fn visit<T>(&mut self, now: &mut Duration, action: impl FnOnce(&mut P) -> T) -> T {
        while let Some(first) = self.running.first_entry().filter(|first| first.key().0 <= *now) {
            let ((due, _), (worker, done)) = first.remove_entry();
            self.idle.push(worker);
            worker.run(|| self.go_on(done, due));
        }
        let value = self.locked(now, action);
        self.offer(*now);
        value
    }

    /// Takes the result of the worker that has just fallen idle, and finds it another task.
    fn go_on(&mut self, done: P::Done, mut now: Duration) {
        let task = self.locked(&mut now, |plan| {
            plan.finish(done);
            plan.next_task()
        });
        if let Some(task) = task {
            self.start(task, now);
            self.offer(now);
        }
    }

    fn offer(&mut self, mut now: Duration) {
        while !self.idle.is_empty()
            && self.plan.is_worth_threads()
            && let Some(task) = self.locked(&mut now, P::next_task)
        {
            self.start(task, now + WAKING);
        }
    }

    fn start(&mut self, task: P::Task, now: Duration) {
        let worker = self.idle.pop().expect("a worker is idle");
        let (done, due) = worker.run(|| run::<P>(task, now));
        self.started += 1;
        self.running.insert((due, self.started), (worker, done));
    }

    fn locked<T>(&mut self, now: &mut Duration, action: impl FnOnce(&mut P) -> T) -> T {
        let start = Instant::now();
        let (value, took) = (action(&mut self.plan), start.elapsed());
        let handover = if self.has_workers { HANDOVER } else { Duration::ZERO };
        let took = with_clock(|clock| {
            let took = if clock.draw.is_some() { handover } else { took + handover };
            clock.times.lock += took;
            took
        });
        *now = (*now).max(self.lock_is_free) + took;
        self.lock_is_free = *now;
        value
    }
}
