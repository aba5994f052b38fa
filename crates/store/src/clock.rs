use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::{Instant, SystemTime, UNIX_EPOCH},
};

use kontingent_domain::Time;

/// One process's time. It follows Redis's clock, so that all enforcers agree.
#[derive(Clone)]
pub struct Clock(Arc<State>);

struct State {
    origin: Instant,
    /// The real time at `origin`.
    origin_us: AtomicI64,
    test_time: Option<AtomicI64>,
    when_set: OnceLock<Box<dyn Fn(Time) + Send + Sync>>,
}

impl Clock {
    pub fn new(test_time: Option<Time>) -> Self {
        let system = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self(Arc::new(State {
            origin: Instant::now(),
            origin_us: AtomicI64::new(system.as_micros() as i64),
            test_time: test_time.map(|time| AtomicI64::new(time.0)),
            when_set: OnceLock::new(),
        }))
    }

    /// Business time: what periods, windows and expiry go by.
    pub fn now(&self) -> Time {
        self.0.test_time.as_ref().map_or_else(|| self.real(), |time| Time(time.load(Relaxed)))
    }

    /// What deadlines, posting and recovery go by, also under a test clock.
    pub fn real(&self) -> Time {
        self.real_at(Instant::now())
    }

    pub fn real_at(&self, instant: Instant) -> Time {
        Time((self.0.origin_us.load(Relaxed) + self.since_origin_us(instant)) / 1000)
    }

    /// Redis said `redis_us` at some point between `sent` and now. Moves as little as that demands.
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
            self.0.when_set.get().inspect(|tell| tell(now));
        }
    }

    /// Only the first to ask is told.
    pub fn when_set(&self, tell: impl Fn(Time) + Send + Sync + 'static) {
        self.0.when_set.get_or_init(|| Box::new(tell));
    }

    fn since_origin_us(&self, instant: Instant) -> i64 {
        instant.saturating_duration_since(self.0.origin).as_micros() as i64
    }
}
