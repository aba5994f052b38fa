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

use super::{
    parameters::{REGULAR_USERS, RESERVE_MS, WORK_PER_TENANT, project_of},
    work::{Answer, Attempt, Kind, Work},
};
use crate::testbed::Testbed;

const RETRIES_UNDER_A_KEY: usize = 3;

/// What is still to be reported: an event, or the end of a reservation.
struct Report {
    path: String,
    body: Value,
    units: i64,
    /// The check to make again afterwards, under the same key.
    again: Option<Value>,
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
    pub fn new(testbed: &Testbed, seed: u64, most: u64) -> Self {
        let (http, token) = (testbed.client.clone(), testbed.token.clone());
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

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub async fn work(self: Arc<Self>) -> Vec<Work> {
        // What needs Postgres is retried on the side, so that checks go on while it is away.
        let (mut done, mut finishing) = (Vec::new(), tokio::task::JoinSet::new());
        while let Some(number) = Some(self.next.fetch_add(1, Relaxed))
            .filter(|number| *number < self.most && !self.is_stopped())
        {
            let mut random = SmallRng::seed_from_u64(self.seed << 32 | number);
            let (mut work, body) = choose(number, &mut random);
            let report = match work.kind {
                Kind::Event => {
                    let (path, body) = ("/v1/events".into(), json!({"events": [body]}));
                    Some(Report { path, body, units: work.quantity, again: None })
                }
                _ => self.check(&mut work, &body, &mut random).await,
            };
            if work.kind == Kind::Check && work.has_key && random.random_ratio(1, 10) {
                done.push(self.misuse_key(&work, body, &mut random).await);
            }
            match report {
                Some(report) => drop(finishing.spawn(self.clone().finish(work, report, random))),
                None => done.push(work),
            }
            done.extend(std::iter::from_fn(|| finishing.try_join_next()).flat_map(Result::unwrap));
            if finishing.len() > 10 {
                done.extend(finishing.join_next().await.into_iter().flat_map(Result::unwrap));
            }
        }
        done.extend(finishing.join_all().await.into_iter().flatten());
        done
    }

    /// Returns how its reservation is to be ended, if at all.
    async fn check(&self, work: &mut Work, body: &Value, random: &mut SmallRng) -> Option<Report> {
        let mut reservation = None;
        loop {
            let (attempt, decision) = self.post("/v1/check", body, random).await;
            work.attempts.push(attempt);
            let text = |field: &str| decision[field].as_str().map(String::from);
            reservation = text("reservation").zip(text("receipt")).or(reservation);
            // Some callers repeat even what was admitted.
            let repeats = attempt.is_unanswered() || random.random_ratio(1, 6);
            if !(work.has_key && repeats && work.attempts.len() <= RETRIES_UNDER_A_KEY) {
                self.decided.fetch_add((!attempt.is_unanswered()).into(), Relaxed);
                break;
            }
        }
        // One reservation in four is left to expire.
        let (id, receipt) = reservation.filter(|_| random.random_ratio(3, 4))?;
        let units = random.random_range(0..=work.quantity);
        let (verb, ending) =
            if units == 0 { ("cancel", json!({})) } else { ("settle", json!({"quantity": units})) };
        let again = (units == 0 && work.has_key && random.random_ratio(2, 3)).then(|| body.clone());
        let (path, body) = if random.random() {
            (format!("/v1/reservations/{id}/{verb}"), ending)
        } else {
            let status = if units == 0 { 500 } else { 200 };
            (
                "/v1/outcomes".into(),
                json!({"receipt": receipt, "status": status, "quantity": units.to_string()}),
            )
        };
        Some(Report { path, body, units, again })
    }

    /// Asks for something else under the same key, which is turned down or else billed.
    async fn misuse_key(&self, first: &Work, mut body: Value, random: &mut SmallRng) -> Work {
        body["quantity"] = (first.quantity + 1).into();
        let (mut attempt, _) = self.post("/v1/check", &body, random).await;
        // A 409 does not say whether it was decided without Redis. It can be only where the first check was.
        let is_in_memory =
            |own: &Attempt| own.enforcer == attempt.enforcer && own.is_admitted() && own.degraded;
        attempt.degraded |=
            attempt.answer == Answer::Conflict && first.attempts.iter().any(is_in_memory);
        Work { quantity: first.quantity + 1, attempts: vec![attempt], ..first.clone() }
    }

    /// Reports until that is answered. Also returns the work that then follows under the same key.
    async fn finish(
        self: Arc<Self>,
        mut work: Work,
        report: Report,
        mut random: SmallRng,
    ) -> Vec<Work> {
        let (mut all, mut next) = (Vec::new(), Some(report));
        while let Some(Report { path, body, units, again }) = next.take() {
            if work.kind == Kind::Reservation && random.random_ratio(1, 8) {
                sleep(Duration::from_millis(RESERVE_MS + random.random_range(0..2000))).await;
            }
            for tries in 0.. {
                assert!(tries < 1000, "{path} was never answered");
                let (attempt, _) = self.post(&path, &body, &mut random).await;
                work.attempts.extend((work.kind == Kind::Event).then_some(attempt));
                // The work was done, even if its settlement is turned down.
                if !attempt.is_unanswered() {
                    work.settled = Some((units, attempt.ended));
                    break;
                }
                sleep(Duration::from_millis(200)).await;
            }
            if let Some(body) = again {
                let retry = Work {
                    attempts: Vec::new(),
                    settled: None,
                    follows_cancellation: true,
                    ..work.clone()
                };
                all.push(std::mem::replace(&mut work, retry));
                next = self.check(&mut work, &body, &mut random).await;
            }
        }
        all.push(work);
        all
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
        let violated = || reply["violated"].as_array().into_iter().flatten();
        let is_users = |name: &Value| name == "each" || name == "own";
        let answer = match reply["status"].as_u64().unwrap_or(status.into()) {
            200 => Answer::Admitted { replayed: reply["replayed"] == true },
            409 => Answer::Conflict,
            402 | 429 => Answer::Refused {
                by_tenant: violated().any(|name| !is_users(name)),
                by_user: violated().any(is_users),
            },
            503 => Answer::Unavailable,
            // A cut of a period is two plan changes, and an enforcer may know only the one that ends service.
            // An event is sent again, so a tenant that stays without a plan still fails the run.
            403 if reply["code"] == "no_plan" => Answer::Unavailable,
            400 if reply["field"] == "events[0].time" => Answer::Unavailable,
            0 => Answer::None,
            _ => panic!("{path} answered {reply}"),
        };
        let degraded = reply["degraded"] == true;
        let attempt = Attempt { enforcer, sent, ended: Instant::now(), answer, degraded };
        if attempt.is_unanswered() {
            sleep(Duration::from_millis(10)).await;
        }
        (attempt, reply)
    }
}

/// A piece of work, and the body of its check or event.
fn choose(number: u64, random: &mut SmallRng) -> (Work, Value) {
    let (kind, has_key) = match random.random_range(0..100) {
        0..2 => (Kind::Event, false),
        2..5 => (Kind::Reservation, false),
        5..10 => (Kind::Reservation, true),
        10..22 => (Kind::Check, true),
        _ => (Kind::Check, false),
    };
    let user = match random.random_range(0..4) {
        0 => Some(format!("regular{}", random.random_range(0..REGULAR_USERS))),
        1 if kind == Kind::Check && !has_key => None,
        _ => Some(number.to_string()),
    };
    let (tenant, quantity) = (number / WORK_PER_TENANT, random.random_range(1..=4));
    let allows_on_outage = random.random_ratio(1, if has_key { 2 } else { 5 });
    let operation = if allows_on_outage { "lenient" } else { "strict" };
    let mut body = json!({"tenant": format!("t{tenant}"), "operation": operation, "quantity": quantity, "user": user});
    body["project"] = user.as_deref().and_then(|user| project_of(tenant, user)).into();
    match kind {
        Kind::Check => {}
        Kind::Reservation => body["reserve"] = format!("{RESERVE_MS}ms").into(),
        Kind::Event => body["id"] = number.to_string().into(),
    }
    if has_key {
        body["idempotency_key"] = number.to_string().into();
    }
    let (attempts, settled, follows_cancellation) = (Vec::new(), None, false);
    (
        Work {
            tenant,
            user,
            kind,
            has_key,
            follows_cancellation,
            quantity,
            allows_on_outage,
            attempts,
            settled,
        },
        body,
    )
}
