//! Every form that changes something: it asks first if it can do harm, acts once, keeps what was typed,
//! and marks what is wrong. A route that is missing from `ACTIONS` fails the first test.

use kontingent_servers::Redis;
use serde_json::json;

use super::visitor::{Tab, Visitor};
use crate::world::*;

const CATALOG: &str = "
operations: {search: {routes: ['GET /v1/search']}, export: }
guards: {old: {type: token_bucket, max: 5, window: 1s, per: ip}}
plans:
  basic: {limits: {daily: {type: quota, max: 10, period: day}}, pricing: {currency: EUR, fee: '31', prorate: true}}
  yearly: {pricing: {currency: EUR, fee: '1200', fee_every: year}, add_ons: {seat: {fee: '12'}}}
  unused: {}
  metered: {pricing: {currency: EUR, prepaid: true, charges: {usage: {model: per_unit, price: '1'}}}}
tenants: {acme: {plan: basic}, globex: {plan: basic}, hooli: {plan: metered}}";

/// In an order in which each can be done: a page with the links to follow there, a button, what is
/// typed, and what the question must say. Without a question, the form must act at once.
const ACTIONS: &[(&str, &str, &str, &str)] = &[
    ("/new/operation", "Save operation", "name=fresh&routes=GET /fresh", ""),
    ("/operations/search", "Save operation", "cost=2", "It costs 2 units in place of 1 unit"),
    (
        "/new/guard",
        "Save guard",
        "name=edge&max=5&window=1s",
        "refuses what is over 5 requests a second",
    ),
    ("/guards/edge", "Save guard", "mode=shadow&max=6", ""),
    ("/guards/old", "Delete", "", "It stops refusing"),
    ("/new/plan", "Save plan", "name=pro&limits.0.max=50", ""),
    ("/plans/pro/edit", "Save plan", "limits.0.max=60", ""),
    ("/plans/unused", "Delete", "", "This cannot be undone"),
    ("/plans/basic", "Move tenants", "tenants=acme", "search costs 2 units in place of 1"),
    (
        "/plans/basic/trial",
        "Start the trial",
        "name=burst&max=2&window=1m&for=acme",
        "For 1 tenant: burst is new",
    ),
    ("/plans/basic", "Try on all tenants", "", "For 1 tenant, and for new ones"),
    ("/plans/basic", "End its trial", "for=globex", "burst ends"),
    ("/plans/basic", "Enforce burst", "", "Nothing changes for 1 other tenant"),
    ("/plans/basic", "Restore the limits of version 1", "", "burst ends"),
    ("/plans/basic", "Enforce it", "for=acme&limit=burst@3", "burst is new"),
    ("/plans/basic", "Roll back burst", "", "burst ends"),
    ("/new/tenant", "Create tenant", "name=initech&plan=yearly", "which is due at once"),
    (
        "/tenants/acme/settings",
        "Save settings",
        "billing_day=15",
        "Its next period runs from 1 Feb 2027",
    ),
    ("/tenants/acme/limits", "Save limits", "without.daily=true", "daily ends"),
    (
        "/tenants/acme/plan",
        "Change plan",
        "plan=yearly&at=period_end",
        "on 1 Feb 2027, 00:00 (UTC)",
    ),
    ("/tenants/acme/plan", "Cancel", "", "will no longer happen"),
    ("/tenants/initech/plan", "Change add-on", "add_on.count=5", "At once, it has 5 in place of 0"),
    (
        "/tenants/initech/plan",
        "Give discount",
        "discount.percent=20&discount.periods=3",
        "until 1 Apr 2027",
    ),
    ("/tenants/initech/plan", "Withdraw", "", "The current period and all later ones lose it"),
    ("/tenants/globex/plan", "Grant", "count=-4", "The quota falls from 10 to 6"),
    (
        "/tenants/acme/statements",
        "Add adjustment",
        "amount=10&reason=Outage",
        "It pays 10.00 EUR less",
    ),
    ("/tenants/acme/statements", "Withdraw", "", "It pays 10.00 EUR more"),
    ("/tenants/acme/keys", "Create key", "name=second", ""),
    (
        "/tenants/acme/keys|second",
        "Save key",
        "operations=search",
        "It is refused for all but search",
    ),
    ("/tenants/acme/keys", "Pause", "", "until it is resumed"),
    ("/tenants/acme/keys", "Resume", "", ""),
    ("/tenants/acme/keys", "Rotate", "", "Give first a new secret?"),
    ("/tenants/acme/keys", "Revoke", "", "This cannot be undone"),
    ("/tenants/acme/caps", "Set cap", "max=0", "requests are refused at once"),
    ("/tenants/acme/caps", "Remove", "", "usage can rise"),
    ("/tenants/acme", "Link to its portal", "", ""),
    ("/portal/keys", "Create key", "name=third", ""),
    ("/portal/keys|third", "Save key", "name=fourth", ""),
    ("/portal/keys", "Pause", "", "until it is resumed"),
    ("/portal/keys", "Resume", "", ""),
    ("/portal/keys", "Rotate", "", "a new secret?"),
    ("/portal/keys", "Revoke", "", "This cannot be undone"),
    ("/portal/caps", "Set cap", "max=7", ""),
    ("/portal/caps", "Remove", "", "usage can rise"),
    (
        "/tenants/hooli/credit",
        "Add credit",
        "amount=50&price=45",
        "Its price of 45.00 EUR goes on the next statement",
    ),
    ("/tenants/hooli/credit", "Void", "", "loses the 50.00 EUR that it has left"),
    ("/tenants/hooli/caps", "Set budget", "amount=0", "paid requests are refused at once"),
    ("/tenants/hooli/caps", "Remove budget", "", "usage can rise"),
    ("/tenants/hooli/projects", "Create project", "name=staging", ""),
    ("/tenants/hooli/projects/staging", "Save budget", "budget=5", "a budget of 5"),
    ("/tenants/hooli/projects/staging/limits", "Save limits", "limits.0.amount=4", "4"),
    ("/tenants/hooli/projects/staging", "Delete project", "", "Its usage stays"),
    ("/tenants/acme/plan", "Change plan", "plan=metered&at=now", "metered"),
    ("/portal/caps", "Set budget", "amount=20", ""),
    ("/portal/caps", "Remove budget", "", "usage can rise"),
    ("/portal/projects", "Create project", "name=live&budget=9", ""),
    ("/portal/projects|live", "Save budget", "budget=", "Remove the budget of live?"),
    ("/portal/projects|live", "Delete project", "", "Its usage stays"),
    ("/tenants/globex/settings", "Move to us", "", "Rate limits start over"),
    ("/regions", "From us to eu", "", "even if the old region is lost"),
    ("/tenants/globex/settings", "Suspend", "", "all of its requests are refused"),
    ("/tenants/globex/settings", "Delete tenant", "", "It pays 28.00 EUR less"),
    ("/webhooks", "Add webhook", "url=http://127.0.0.1:PORT/a", ""),
    ("/webhooks|http|Edit", "Save webhook", "description=Billing", ""),
    ("/webhooks|http", "Send a test event", "", ""),
    ("/webhooks|http", "Turn off", "", "never sent"),
    ("/webhooks|http", "Delete", "", "This cannot be undone"),
    ("/tokens", "Create token", "name=edge", ""),
    ("/tokens", "Revoke", "", "Whatever uses it is refused"),
    ("/members", "Make an invitation", "email=finance@example.com", ""),
    ("/members", "Save", "member.role=billing", "They lose the role viewer"),
    ("/members", "Reset access", "", "sessions are dropped"),
    ("/members", "Remove", "", "Their sessions end at once"),
    ("/account", "Set up", "totp_password=PASSWORD", ""),
    ("/account", "Change password", "password=PASSWORD&new_password=PASSWORD", ""),
    ("/portal", "Sign out", "", ""),
    ("/account", "Sign out", "", ""),
];

/// These change nothing, or need a file, or what only `history.rs` sets up.
const TRIED_ELSEWHERE: [&str; 7] = [
    "/import/openapi",
    "/why",
    "/drafts/discard",
    "/sign-in",
    "/invitation",
    "/account/totp/confirm",
    "/account/totp/disable",
];

struct Console {
    world: World,
    _us: Redis,
    server: Server,
    receiver: String,
    tab: Tab,
}

impl Console {
    async fn new() -> Self {
        let world = World::new(CATALOG).await;
        let us = world.another_redis("us");
        let remote = format!("--remote-redis=us={}", us.url());
        let server = world.serve(&["--allow-private-webhooks", "--region=eu", &remote]);
        server.member("viewer@example.com", "viewer").await;
        let mut tab = Tab::admin(&server).await;
        tab.cookie += &format!(
            "; {}",
            Visitor::tenant(&server, "acme", json!({"manage_keys": true})).await.cookie
        );
        let receiver = listen(axum::Router::new().fallback(async || ())).await;
        Self { world, _us: us, server, receiver, tab }
    }

    async fn open(&mut self, page: &str) {
        let mut steps = page.split('|');
        self.tab.go(steps.next().unwrap()).await;
        for link in steps {
            self.tab.follow(link).await;
        }
    }

    fn typed(&self, typed: &str) -> String {
        typed.replace("http://127.0.0.1:PORT", &self.receiver).replace("PASSWORD", PASSWORD)
    }

    /// Presses the button, and answers any question.
    async fn act(&mut self, button: &str, typed: &str, question: &str) {
        self.tab.press(button, &self.typed(typed)).await;
        if !question.is_empty() {
            self.tab.confirm().await;
        }
        assert!(self.tab.status < 400, "{button}: {}", self.tab.words());
    }

    /// Grows with everything that is done.
    async fn changes(&self) -> i64 {
        self.world.number("select revision + (select count(*) from audit) from installation").await
    }
}

fn is_instance_of(route: &str, path: &str) -> bool {
    let fits = |(wanted, part): (&str, &str)| wanted == part || wanted.starts_with('{');
    route.split('/').count() == path.split('/').count()
        && route.split('/').zip(path.split('/')).all(fits)
}

#[tokio::test]
async fn each_asks_before_it_does_harm_and_acts_once() {
    let (mut console, mut sent_to) = (Console::new().await, Vec::new());
    for (page, button, typed, question) in ACTIONS {
        console.open(page).await;
        let (first, before) =
            (console.tab.form(button, &console.typed(typed)), console.changes().await);
        let form = if question.is_empty() {
            first.clone()
        } else {
            console.tab.submit(&first).await.shows(question).form("Yes, go ahead", "")
        };
        assert_eq!(console.changes().await, before, "{page}: {button} acted before it asked");

        let revision = "select revision from installation";
        let (tab, revision_before) = (&console.tab, console.world.number(revision).await);
        let (click, second_click) = tokio::join!(tab.post(&form), tab.post(&form));
        let (after, reload) = (console.changes().await, tab.post(&form).await);
        for reply in [&click, &second_click, &reload] {
            assert_eq!(
                (reply.status, reply.header("Location")),
                (303, click.header("Location")),
                "{page}: {button}: {}",
                reply.text
            );
        }
        // Going back to the form, and sending that again, either asks again or repeats the answer.
        tab.post(&first).await;
        assert_eq!(console.changes().await, after, "{page}: {button} acted again");
        assert!(
            console.world.number(revision).await <= revision_before + 1,
            "{page}: {button} acted twice"
        );
        assert!(
            after > before || page.starts_with("/account") || *button == "Sign out",
            "{page}: {button} did nothing"
        );
        if click.header("Location").contains("/shown/") {
            let mut elsewhere = Tab::new(&console.server, Visitor::default());
            assert!(
                !elsewhere.go(click.header("Location")).await.html.contains("class=\"secret\"")
            );
            let secret = console.tab.go(click.header("Location")).await.secret();
            assert_eq!(console.tab.submit(&form).await.secret(), secret);
        }
        sent_to.push(form.action);
    }

    for route in kontingent_web::paths() {
        let reply =
            send(Visitor::default().form(
                &format!("{}{}", console.server.control_url, route.replace(['{', '}'], "")),
                "",
            ))
            .await;
        // Plain `/portal` has the same handlers as a tenant's own path.
        let own = route
            .replace("/portal/for/{account}", "/portal")
            .replace("/portal/", "/portal/for/{account}/");
        let is_tried = sent_to.iter().any(|path| is_instance_of(&own, path))
            || TRIED_ELSEWHERE.contains(&&*route);
        assert!(reply.status == 405 || is_tried, "add the form of {route} to ACTIONS");
    }
}

#[tokio::test]
async fn what_was_typed_outlasts_the_session() {
    let mut console = Console::new().await;
    for (page, button, typed, question) in ACTIONS {
        console.open(page).await;
        let form = console.tab.form(button, &console.typed(typed));
        // A tenant cannot sign in again by itself.
        if !form.typed.is_empty() && !page.starts_with("/portal") && !typed.is_empty() {
            console.world.sql("delete from sessions").await;
            let before = console.changes().await;
            console.tab.submit(&form).await.shows("what you typed will still be there");
            console
                .tab
                .press("Sign in", &format!("email=admin@example.com&password={PASSWORD}"))
                .await;
            let restored = console.tab.shows("This page has your draft").form(button, "");
            for name in &form.typed {
                assert_eq!(restored.value(name), form.value(name), "{page}: {name}");
            }
            assert_eq!(console.changes().await, before);
            console.act(button, typed, question).await;
            console.open(page).await;
            console.tab.lacks("draft of");
        } else {
            console.act(button, typed, question).await;
        }
    }
}

#[tokio::test]
async fn a_wrong_value_is_kept_and_marked_in_the_pages_own_words() {
    let (mut console, mut wrong) = (Console::new().await, Vec::new());
    let junk = format!("<b>{}</b>", "ü".repeat(1100));
    for (page, button, typed, question) in ACTIONS {
        console.open(page).await;
        let form = console.tab.form(button, &console.typed(typed));
        for name in
            form.typed.iter().filter(|name| !name.starts_with("example.") && !typed.is_empty())
        {
            let mut tab = console.tab.clone();
            // The fields of other types of limit are hidden, and ignored.
            let is_hidden = [
                "max",
                "window",
                "burst",
                "free_attempts",
                "delay",
                "max_delay",
                "forget_after",
                "alert_at",
                "alert_below",
                "rollover",
                "difficulty",
            ]
            .iter()
            .any(|own| name.rsplit('.').next() == Some(own))
                || name.ends_with("amount")
                    && (name.contains('.') || page.contains("guard") || page.ends_with("trial"));
            if is_hidden && form.value(name).is_empty() {
                continue;
            }
            tab.submit(&form.clone().filled(&format!("{name}={junk}"))).await;
            let is_plain = |message: &str| {
                !["`", "expected", "invalid", "variant"].iter().any(|word| message.contains(word))
            };
            let is_right = matches!(&tab.marked()[..], [(field, message)] if field == name && is_plain(message));
            if tab.status != 400
                || !is_right
                || tab.html.contains("<b>")
                || tab.form(button, "").value(name) != junk
            {
                wrong.push(format!(
                    "{page}, {name}: {} {:.200}",
                    tab.status,
                    format!("{:?}", tab.marked())
                ));
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
        console.act(button, typed, question).await;
    }
}
