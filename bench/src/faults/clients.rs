//! Callers that behave as the docs tell them to, and write down all that they are told.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::RwLock;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{RESERVE_MS, WORK_PER_TENANT};
use crate::stage::Stage;

const RETRIES_UNDER_A_KEY: usize = 3;

/// One piece of work, from its first request to its last.
#[derive(Debug)]
pub struct Work {
    pub tenant: u64,
    /// Mostly its own, so that the ledger tells of each piece alone.
    pub user: Option<String>,
    pub kind: Kind,
    pub quantity: i64,
    pub is_lenient: bool,
    pub attempts: Vec<Attempt>,
    /// For a reservation that was settled or cancelled: at what, and when that was confirmed.
    pub settled: Option<(i64, Instant)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Keyed,
    Reservation,
    Event,
}

#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    /// Which process got it.
    pub enforcer: usize,
    pub sent: Instant,
    pub ended: Instant,
    pub answer: Answer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Admitted { degraded: bool },
    Refused,
    Unavailable,
    None,
}

pub struct Clients {
    /// The number and the address of each running enforcer.
    pub enforcers: RwLock<Vec<(usize, String)>>,
    http: reqwest::Client,
    token: String,
    seed: u64,
    most: u64,
    next: AtomicU64,
    decided: AtomicU64,
    stopped: AtomicBool,
}

impl Clients {
    pub fn new(stage: &Stage, seed: u64, most: u64) -> Self {
        let (http, token) = (stage.client.clone(), stage.token.clone());
        Self {
            enforcers: RwLock::default(),
            http,
            token,
            seed,
            most,
            next: 0.into(),
            decided: 0.into(),
            stopped: false.into(),
        }
    }

    pub fn decided(&self) -> u64 {
        self.decided.load(Relaxed)
    }

    /// The one whose turn it is.
    pub fn tenant(&self) -> u64 {
        self.next.load(Relaxed) / WORK_PER_TENANT
    }

    pub fn is_exhausted(&self) -> bool {
        self.next.load(Relaxed) >= self.most
    }

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub async fn work(self: Arc<Self>) -> Vec<Work> {
        // What needs Postgres is retried on the side, so that checks go on while it is away.
        let (mut done, mut finishing) = (Vec::new(), tokio::task::JoinSet::new());
        while let Some(number) = Some(self.next.fetch_add(1, Relaxed))
            .filter(|number| *number < self.most && !self.stopped.load(Relaxed))
        {
            let mut random = SmallRng::seed_from_u64(self.seed << 32 | number);
            let (work, report) = self.begin(number, &mut random).await;
            match report {
                Some(report) => drop(finishing.spawn(self.clone().finish(work, report, random))),
                None => done.push(work),
            }
            done.extend(std::iter::from_fn(|| finishing.try_join_next()).flatten());
            if finishing.len() > 10 {
                done.extend(finishing.join_next().await.and_then(Result::ok));
            }
        }
        done.extend(finishing.join_all().await);
        done
    }

    /// Makes the check. Also returns what is still to be reported: a path, a body, and its units.
    async fn begin(
        &self,
        number: u64,
        random: &mut SmallRng,
    ) -> (Work, Option<(String, Value, i64)>) {
        let kind = match random.random_range(0..100) {
            0..2 => Kind::Event,
            2..6 => Kind::Reservation,
            6..20 => Kind::Keyed,
            _ => Kind::Plain,
        };
        let (tenant, quantity, is_lenient) =
            (number / WORK_PER_TENANT, random.random_range(1..=4), random.random_ratio(1, 5));
        let user = (kind != Kind::Plain || random.random_ratio(3, 4)).then(|| number.to_string());
        let operation = if is_lenient { "lenient" } else { "strict" };
        let mut body = json!({"tenant": format!("t{tenant}"), "operation": operation, "quantity": quantity, "user": user});
        let mut work =
            Work { tenant, user, kind, quantity, is_lenient, attempts: Vec::new(), settled: None };
        match kind {
            Kind::Plain => {}
            Kind::Keyed => body["idempotency_key"] = number.to_string().into(),
            Kind::Reservation => body["reserve"] = format!("{RESERVE_MS}ms").into(),
            Kind::Event => {
                body["id"] = number.to_string().into();
                return (work, Some(("/v1/events".into(), json!({"events": [body]}), quantity)));
            }
        }

        let (mut attempt, mut decision) = self.post("/v1/check", &body, random).await;
        work.attempts.push(attempt);
        // Some callers repeat even what was admitted.
        let is_open = |answer, random: &mut SmallRng| {
            matches!(answer, Answer::Unavailable | Answer::None) || random.random_ratio(1, 10)
        };
        while kind == Kind::Keyed
            && work.attempts.len() <= RETRIES_UNDER_A_KEY
            && is_open(attempt.answer, random)
        {
            (attempt, decision) = self.post("/v1/check", &body, random).await;
            work.attempts.push(attempt);
        }
        self.decided.fetch_add(
            matches!(attempt.answer, Answer::Admitted { .. } | Answer::Refused).into(),
            Relaxed,
        );

        // One reservation in four is left to expire.
        let report =
            decision["reservation"].as_str().filter(|_| random.random_ratio(3, 4)).map(|id| {
                match random.random_range(0..=quantity) {
                    0 => (format!("/v1/reservations/{id}/cancel"), json!({}), 0),
                    used => {
                        (format!("/v1/reservations/{id}/settle"), json!({"quantity": used}), used)
                    }
                }
            });
        (work, report)
    }

    /// Reports until that is confirmed.
    async fn finish(
        self: Arc<Self>,
        mut work: Work,
        (path, body, units): (String, Value, i64),
        mut random: SmallRng,
    ) -> Work {
        for _ in 0..1000 {
            let (attempt, _) = self.post(&path, &body, &mut random).await;
            if work.kind == Kind::Event {
                work.attempts.push(attempt);
            }
            if matches!(attempt.answer, Answer::Admitted { .. }) {
                work.settled = Some((units, attempt.ended));
                return work;
            }
            sleep(Duration::from_millis(200)).await;
        }
        panic!("{path} was never confirmed");
    }

    async fn post(&self, path: &str, body: &Value, random: &mut SmallRng) -> (Attempt, Value) {
        let (enforcer, url) = {
            let enforcers = self.enforcers.read();
            enforcers[random.random_range(0..enforcers.len())].clone()
        };
        let sent = Instant::now();
        let reply = async {
            let response =
                self.http.post(url + path).bearer_auth(&self.token).json(body).send().await?;
            reqwest::Result::Ok((response.status().as_u16(), response.json::<Value>().await?))
        };
        let (status, reply) = reply.await.unwrap_or_default();
        let answer = match reply["status"].as_u64().unwrap_or(status.into()) {
            200 => Answer::Admitted { degraded: reply["degraded"] == true },
            429 => Answer::Refused,
            503 => Answer::Unavailable,
            0 => Answer::None,
            _ => panic!("{path} answered {reply}"),
        };
        let attempt = Attempt { enforcer, sent, ended: Instant::now(), answer };
        if matches!(answer, Answer::Unavailable | Answer::None) {
            sleep(Duration::from_millis(10)).await;
        }
        (attempt, reply)
    }
}
