//! The time as one process sees it, and the test clock that can stand in for it.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::{Instant, SystemTime, UNIX_EPOCH},
};

use kontingent_domain::Time;

/// Follows Redis's clock, so that all enforcers agree.
#[derive(Clone)]
pub struct Clock(Arc<State>);

struct State {
    origin: Instant,
    /// The real time at `origin`, in microseconds since 1970.
    origin_us: AtomicI64,
    test_time: Option<AtomicI64>,
    on_set: OnceLock<Box<dyn Fn(Time) + Send + Sync>>,
}

impl Clock {
    pub fn new(test_time: Option<Time>) -> Self {
        let system = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self(Arc::new(State {
            origin: Instant::now(),
            origin_us: AtomicI64::new(system.as_micros() as i64),
            test_time: test_time.map(|time| AtomicI64::new(time.0)),
            on_set: OnceLock::new(),
        }))
    }

    /// The time for periods, windows and expiry. A test clock replaces it.
    pub fn now(&self) -> Time {
        self.0.test_time.as_ref().map_or_else(|| self.real(), |time| Time(time.load(Relaxed)))
    }

    /// The time for deadlines, posting and recovery. A test clock does not affect it.
    pub fn real(&self) -> Time {
        self.real_at(Instant::now())
    }

    pub fn real_at(&self, instant: Instant) -> Time {
        Time((self.0.origin_us.load(Relaxed) + self.since_origin_us(instant)) / 1000)
    }

    /// Redis's clock read `redis_us` at some instant between `sent` and now. Adjusts this clock by
    /// the smallest amount that agrees with that.
    pub fn follow(&self, redis_us: i64, sent: Instant) {
        let earliest = redis_us - self.since_origin_us(Instant::now());
        let latest = redis_us - self.since_origin_us(sent);
        self.0.origin_us.store(self.0.origin_us.load(Relaxed).clamp(earliest, latest), Relaxed);
    }

    pub fn is_test(&self) -> bool {
        self.0.test_time.is_some()
    }

    /// Moves a test clock; a real one stays as it is.
    pub fn set(&self, now: Time) {
        if let Some(time) = &self.0.test_time {
            time.store(now.0, Relaxed);
            self.0.on_set.get().inspect(|callback| callback(now));
        }
    }

    /// Registers a callback for each `set`. Only the first callback that is registered is kept.
    pub fn on_set(&self, callback: impl Fn(Time) + Send + Sync + 'static) {
        self.0.on_set.get_or_init(|| Box::new(callback));
    }

    fn since_origin_us(&self, instant: Instant) -> i64 {
        instant.saturating_duration_since(self.0.origin).as_micros() as i64
    }
}
