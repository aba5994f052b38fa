//! Calls Stripe's API, and says of each failure whether Stripe may have acted.

use foldhash::HashMap;
use kontingent_domain::{Duration, Time};
use kontingent_webhooks::root_cause;
use reqwest::{Client, Method, RequestBuilder, Url, redirect};
use serde_json::Value;
use tokio::sync::Mutex;

const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(20);
/// The most pages of a list that are read, with 100 objects each.
const MAX_PAGES: usize = 100;

pub struct StripeSettings {
    pub url: Url,
    pub key: String,
    /// The `event_name` of the meter for operations that have none of their own.
    pub meter: String,
    /// How long after a period's end Stripe still adds usage to its invoice.
    pub grace: Duration,
}

pub struct Stripe {
    client: Client,
    pub(super) settings: StripeSettings,
    /// When each meter and customer was last looked up without a fault.
    pub(super) looked_up: Mutex<HashMap<String, Time>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// Stripe has certainly not acted, and may on a retry.
    #[error("{0}")]
    NotProcessed(String),
    /// Stripe may have acted. A retry must be the same request.
    #[error("{0}")]
    Unanswered(String),
    /// Stripe does not take the request as it is.
    #[error("{0}")]
    Refused(String),
    /// A refusal with the status 404.
    #[error("{0}")]
    NotFound(String),
}

impl Stripe {
    pub fn new(settings: StripeSettings) -> reqwest::Result<Self> {
        let client = Client::builder().redirect(redirect::Policy::none()).timeout(TIMEOUT);
        Ok(Self {
            client: client.user_agent("Kontingent").build()?,
            settings,
            looked_up: Mutex::default(),
        })
    }

    /// Each part of the path is escaped, since a customer's id is the operator's text.
    pub(super) fn request(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> RequestBuilder {
        let mut url = self.settings.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        self.client.request(method, url).bearer_auth(&self.settings.key)
    }

    pub(super) async fn get(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Value, Failure> {
        send(self.request(Method::GET, path, query)).await
    }

    /// All objects of a list.
    pub(super) async fn list(
        &self,
        path: &[&str],
        filter: (&str, &str),
    ) -> Result<Vec<Value>, Failure> {
        let mut all = Vec::<Value>::new();
        for _ in 0..MAX_PAGES {
            let after = all.last().and_then(|last| Some(("starting_after", last["id"].as_str()?)));
            let query = Vec::from_iter([filter, ("limit", "100")].into_iter().chain(after));
            let mut page = self.get(path, &query).await?;
            let Value::Array(objects) = page["data"].take() else {
                return Err(Failure::NotProcessed("Stripe's answer is no list".into()));
            };
            all.extend(objects);
            if page["has_more"] != true {
                return Ok(all);
            }
        }
        Err(Failure::Refused(format!("{} has too many entries to look through", path.join("/"))))
    }

    pub(super) async fn post(
        &self,
        path: &[&str],
        fields: &Value,
        idempotency_key: Option<String>,
    ) -> Result<Value, Failure> {
        let mut request = self.request(Method::POST, path, &[]);
        if let Some(key) = idempotency_key {
            request = request.header("Idempotency-Key", key);
        }
        let request = request.header("Content-Type", "application/x-www-form-urlencoded");
        send(request.body(serde_urlencoded::to_string(fields).unwrap_or_default())).await
    }
}

pub(super) async fn send(request: RequestBuilder) -> Result<Value, Failure> {
    let response = request.send().await.map_err(|error| {
        if error.is_connect() || error.is_builder() {
            Failure::NotProcessed(root_cause(error))
        } else {
            Failure::Unanswered(root_cause(error))
        }
    })?;
    let status = response.status().as_u16();
    let body = response.json::<Value>().await.unwrap_or_default();
    let message =
        ["code", "message"].map(|field| body["error"][field].as_str().unwrap_or_default());
    let reason = format!("{status} {}", message.join(" ").trim());
    Err(match status {
        200..300 => return Ok(body),
        // Stripe's own message quotes a part of the API key, so it is not kept.
        401 | 403 => {
            Failure::NotProcessed(format!("{status}: Stripe does not accept the key for this"))
        }
        300..=399 | 429 => Failure::NotProcessed(reason),
        404 => Failure::NotFound(reason),
        409 | 500.. => Failure::Unanswered(reason),
        _ => Failure::Refused(reason),
    })
}
