//! Sends meter events so that they count. Stripe answers 200 also to one that it will never bill: for
//! an unknown customer or meter, or with a time whose invoice is final.

use kontingent_domain::{Duration, Time};
use serde_json::{Value, json};

use super::{Stripe, attempt::Attempt, client::Failure};

/// Why the meter of this event name would not add up our events, if it would not.
pub(super) fn meter_fault(active: &[Value], event_name: &str) -> Option<String> {
    let fault = match active.iter().find(|meter| meter["event_name"] == event_name) {
        None => "does not exist, or is not active",
        Some(meter) if meter["default_aggregation"]["formula"] != "sum" => {
            "does not sum its events"
        }
        Some(meter) if !meter["event_time_window"].is_null() => "is pre-aggregated, and not raw",
        Some(meter)
            if meter["customer_mapping"]["event_payload_key"] != "stripe_customer_id"
                || meter["value_settings"]["event_payload_key"] != "value" =>
        {
            "does not read the payload's `stripe_customer_id` and `value`"
        }
        Some(_) => return None,
    };
    Some(format!("the meter `{event_name}` {fault}"))
}

impl Stripe {
    pub(super) async fn active_meters(&self) -> Result<Vec<Value>, Failure> {
        self.list(&["v1", "billing", "meters"], ("status", "active")).await
    }

    pub(super) async fn has_customer(&self, id: &str) -> Result<bool, Failure> {
        match self.get(&["v1", "customers", id], &[]).await {
            Ok(customer) => Ok(customer["deleted"] != true),
            Err(Failure::NotFound(_)) => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    pub(super) async fn has_subscription(&self, customer: &str) -> Result<bool, Failure> {
        Ok(!self.list(&["v1", "subscriptions"], ("customer", customer)).await?.is_empty())
    }

    /// Fails if the meter or the customer would not count the event. A lookup that fails is ignored,
    /// since the key may only be allowed to write. Stripe limits reads, so a pass is cached for a day.
    async fn look_up(&self, meter: &str, customer: &str, now: Time) -> Result<(), Failure> {
        let mut looked_up = self.looked_up.lock().await;
        let is_due = |at: Option<&Time>| at.is_none_or(|at| *at + Duration::days(1) < now);
        let (meter_name, customer_name) =
            (format!("meter {meter}"), format!("customer {customer}"));
        if is_due(looked_up.get(&meter_name)) {
            if let Ok(active) = self.active_meters().await
                && let Some(fault) = meter_fault(&active, meter)
            {
                return Err(Failure::Refused(fault));
            }
            looked_up.insert(meter_name, now);
        }
        if is_due(looked_up.get(&customer_name)) {
            if let Ok(false) = self.has_customer(customer).await {
                return Err(Failure::Refused(format!("Stripe has no customer `{customer}`")));
            }
            if let Ok(false) = self.has_subscription(customer).await {
                tracing::warn!(
                    customer,
                    "Stripe bills no usage of a customer without a subscription"
                );
            }
            looked_up.insert(customer_name, now);
        }
        Ok(())
    }

    pub(super) async fn send_meter_event(
        &self,
        attempt: &Attempt<'_>,
        at: Time,
    ) -> Result<(), Failure> {
        let Attempt { export, customer, now } = attempt;
        let meter = export.meter.as_ref().unwrap_or(&self.settings.meter);
        self.look_up(meter, customer, *now).await?;
        // Stripe remembers an identifier also if it has dropped the event.
        let identifier = match export.retries {
            0 => export.id.clone(),
            retries => format!("{}-{retries}", export.id),
        };
        let fields = json!({
            "event_name": meter, "identifier": identifier, "timestamp": at.0 / 1000,
            "payload[stripe_customer_id]": customer, "payload[value]": export.units,
        });
        // Stripe answers a repeat with a 400, which is told from others by its words.
        let is_repeat = |reason: &str| {
            let words = ["duplicate", "already exists", "already_exists"];
            words.iter().any(|words| reason.to_lowercase().contains(words))
        };
        match self.post(&["v1", "billing", "meter_events"], &fields, None).await {
            Err(Failure::Refused(reason)) if is_repeat(&reason) => Ok(()),
            answer => answer.map(drop),
        }
    }
}
