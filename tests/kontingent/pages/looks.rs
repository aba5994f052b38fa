//! Every page of the demo, wide and light, and narrow and dark. With `SCREENSHOTS=DIR`, it also
//! saves a picture of each, at both widths and in both schemes.

use std::{env, fs, path::Path};

use kontingent_servers::{Launch, Scratch};
use reqwest::Method;
use serde_json::json;

use super::browser::{Browser, signed_in};
use crate::world::*;

/// A name, a path, and the buttons or links to press there.
const PAGES: &str = "
overview /
activity /activity
near-limit /near-limit
refusals /refusals
tenants /tenants
new-tenant /new/tenant|Create tenant
tenant /tenants/fir-maps
terms /tenants/fir-maps/plan
change-plan /tenants/fir-maps/plan|Change plan
own-limits /tenants/fir-maps/limits|Add a limit
keys /tenants/fir-maps/keys
rotate /tenants/fir-maps/keys|Rotate
key /tenants/fir-maps/keys/Production
quotas /tenants/fir-maps/quotas
caps /tenants/fir-maps/caps
own-statements /tenants/fir-maps/statements
settings /tenants/fir-maps/settings
confirm /tenants/fir-maps/settings|Delete tenant
secret /tenants/fir-maps|Link to its portal
prepaid /tenants/poplar-robotics
credit /tenants/poplar-robotics/credit
budget /tenants/poplar-robotics/caps
projects /tenants/poplar-robotics/projects
project /tenants/poplar-robotics/projects/assistant
project-limits /tenants/poplar-robotics/projects/assistant|Edit its limits
prepaid-statement /tenants/poplar-robotics/statements|1 Dec 2026 – 31 Dec 2026
prepaid-plan /plans/models
prepaid-editor /plans/models/edit
statements /statements
stripe-backlog /stripe-backlog
why /why?tenant=fir-maps&request=export|Explain
plans /plans
plan /plans/pro
move /plans/pro|Move tenants
shadow /plans/scale
trial /plans/scale|Try a change
enforce /plans/scale|Enforce per-user
new-plan /new/plan
starting-point /new/plan?from=included-volume-and-add-ons
editor /plans/pro/edit|Preview the impact
draft /plans/pro/edit
operations /operations
operation /operations/export
import /import/openapi
guards /guards
guard /guards/anonymous
webhooks /webhooks
webhook /webhooks|http://127.0.0.1:PORT/|Send a test event
webhook-editor /webhooks|http://127.0.0.1:PORT/|Edit
tokens /tokens
members /members
remove-member /members|Remove
account /account
regions /regions
audit /audit
missing /tenants/nobody
sign-in /sign-in
invitation /invitation
portal /portal
portal-plan /portal/plan
portal-usage /portal/usage?by=key
portal-keys /portal/keys
portal-caps /portal/caps
portal-statements /portal/statements
portal-statement /portal/statements|1 Dec 2026 – 31 Dec 2026";

const AXE: &str = "return axe.run({resultTypes: ['violations']}).then(({violations}) => violations
    .filter(({impact}) => impact == 'serious' || impact == 'critical').map(({id, nodes}) => `${id}: ${nodes[0].html}`))";

/// Buttons that stick out of the window, and lists that are narrower than their longest choice though
/// they have room.
const CUT_OFF: &str = "
    const isOutside = own => own.getBoundingClientRect().right > innerWidth;
    const isNarrow = own => {
        const copy = own.parentNode.appendChild(own.cloneNode(true));
        copy.style.cssText = 'position: absolute; width: auto';
        const needed = Math.min(copy.offsetWidth, own.closest('form').clientWidth - 80);
        copy.remove();
        return own.offsetWidth + 1 < needed;
    };
    const shown = selector => [...document.querySelectorAll(selector)].filter(own => own.checkVisibility());
    return [...shown('button, .button').filter(isOutside), ...shown('select').filter(isNarrow)].map(own => own.outerHTML.slice(0, 80))";

/// Marks all that is shown and can be used, and unmarks each as it gets the focus.
const WATCH_FOCUS: &str = "
    window.unreached = new Set([...document.querySelectorAll('a[href], button:not(.hidden), input, select, textarea, summary')].filter(own => own.checkVisibility()));
    unreached.delete(document.activeElement);
    addEventListener('focusin', ({target}) => unreached.delete(target));
    return unreached.size + 4 * document.querySelectorAll('[type=date]').length + 8";

#[tokio::test]
async fn each_page_fits_a_phone_works_by_keyboard_and_passes_axe() {
    let Some(browser) = Browser::start().await else { return };
    let home = Scratch::new().unwrap();
    let flags = "dev --enforcer-addr=127.0.0.1:0 --control-addr=127.0.0.1:0 --deadline=20s --test-clock=2027-01-22T14:30:00Z --allow-private-webhooks --brand-color=0f766e";
    let launch = Launch::new(KONTINGENT, &home.join("log"))
        .args(flags.split(' '))
        .args(["--brand-name=Example API"]);
    let printed = launch.envs([("XDG_DATA_HOME".into(), home.display().to_string())]);
    let dev = printed.spawn_until("curl -i").unwrap();
    let [url, token, password] = ["control ", "admin token", "password"].map(|name| {
        dev.log().lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned())).unwrap()
    });
    let post = async |path, body| {
        send(request(Method::POST, &format!("{url}/v1/{path}")).bearer_auth(&token).json(&body))
            .await
            .body
    };
    let receiver = listen(axum::Router::new().fallback(async || ())).await;
    post("webhooks", json!({"url": receiver})).await;
    browser.go(&text(&post("tenants/alder-analytics/portal-sessions", json!({"manage_keys": true})).await["url"])).await;
    browser.sign_in(&url, "admin@example.com", &password).await;
    browser.shows("the tenants and their history are generated").await;

    let mut found = Vec::new();
    for (name, steps) in PAGES
        .replace("http://127.0.0.1:PORT", &receiver)
        .lines()
        .filter_map(|line| line.split_once(' '))
    {
        let mut steps = steps.split('|');
        browser.go(&format!("{url}{}", steps.next().unwrap())).await;
        for words in steps {
            browser.press(words).await;
        }
        assert_eq!(browser.text("h1").await == "Not found", name == "missing", "{name}");
        found.extend(faults(&browser, name).await);
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[tokio::test]
async fn long_names_other_scripts_and_markup_break_no_page() {
    let [tenant, plan, limit] = ["W", "M", "Q"].map(|letter| letter.repeat(58));
    let odd = format!("<b>{}مرحبا日本語</b>", "W".repeat(150));
    let catalog = format!(
        "operations: {{search: , {limit}: }}
plans: {{{plan}: {{limits: {{{limit}: {{type: quota, max: 5, period: day, per: key}}, t{limit}: {{type: quota, max: 5, period: day, mode: shadow}}}}}}}}
tenants: {{acme: , {tenant}: {{plan: {plan}, display_name: '{odd}'}}}}"
    );
    let Some((world, server, browser)) = signed_in(&catalog).await else { return };
    let key = server.must(&format!("POST tenants/{tenant}/keys"), json!({"name": odd})).await;
    server.must("POST tokens", json!({"name": odd, "role": "viewer"})).await;
    server
        .must("POST members", json!({"email": "long@example.com", "name": odd, "role": "viewer"}))
        .await;
    server.check(json!({"key": key["secret"], "operation": limit, "quantity": 5})).await;
    world.posted().await;
    browser
        .go(&text(
            &server.must(&format!("POST tenants/{tenant}/portal-sessions"), json!({})).await["url"],
        ))
        .await;

    let (of_tenant, of_plan) = (format!("tenants/{tenant}"), format!("plans/{plan}"));
    let pages = [
        ("overview", ""),
        ("tenants", "tenants"),
        ("tenant", &of_tenant),
        ("keys", &format!("{of_tenant}/keys")),
        ("terms", &format!("{of_tenant}/plan")),
        ("plan", &of_plan),
        ("tokens", "tokens"),
        ("members", "members"),
        ("portal", "portal"),
        ("quotas", "portal/quotas"),
    ];
    let mut found = Vec::new();
    for (name, path) in pages {
        browser.go(&format!("{}/{path}", server.control_url)).await;
        assert_eq!(browser.run("return document.querySelectorAll('b').length").await, 0, "{name}");
        found.extend(faults(&browser, &format!("long-{name}")).await);
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[tokio::test]
async fn the_pages_of_an_installation_with_regions_do_so_too() {
    let Some((world, _first, browser)) = signed_in(&daily(9)).await else { return };
    let us = world.another_redis("us");
    let server = world.serve(&["--region=eu", &format!("--remote-redis=us={}", us.url())]);
    let mut found = Vec::new();
    for (name, path) in [("list", "regions"), ("home", "tenants/acme/settings")] {
        browser.go(&format!("{}/{path}", server.control_url)).await;
        browser.shows(" to us").await;
        found.extend(faults(&browser, &format!("regions-{name}")).await);
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

/// Of the page that is open.
pub async fn faults(browser: &Browser, name: &str) -> Vec<String> {
    let (Some(axe), mut faults) = (axe_core(), Vec::new()) else { return Vec::new() };
    browser.run(&axe).await;
    if let Some(directory) = env::var_os("SCREENSHOTS") {
        for (width, scheme) in [(390, "light"), (390, "dark"), (1280, "light"), (1280, "dark")] {
            browser.emulate(width, scheme).await;
            let file = Path::new(&directory).join(format!("{name}-{width}-{scheme}.png"));
            browser.screenshot(&file).await;
        }
    }
    for (width, scheme) in [(390, "dark"), (1280, "light")] {
        browser.emulate(width, scheme).await;
        let overflow = browser.run("return new Promise(requestAnimationFrame).then(() => document.documentElement.scrollWidth - innerWidth)").await;
        faults.extend(
            (overflow != 0).then(|| format!("{name} is {overflow} px too wide at {width}")),
        );
        let cut_off = browser.run(CUT_OFF).await;
        faults.extend(
            list(&cut_off).iter().map(|element| format!("{name} cuts off {element} at {width}")),
        );
        faults.extend(
            list(&browser.run(AXE).await).iter().map(|fault| format!("{name}, {scheme}: {fault}")),
        );
    }
    browser.tab(browser.run(WATCH_FOCUS).await.as_u64().unwrap() as usize).await;
    let unreached = browser.run("return [...unreached].map(own => own.outerHTML)").await;
    faults.extend(
        list(&unreached).iter().map(|element| format!("{name}: Tab does not reach {element}")),
    );
    faults.extend(browser.errors().await);
    faults
}

/// From where `./run test` installs it.
fn axe_core() -> Option<String> {
    let file = Path::new(&env::var_os("NODE_PATH").unwrap_or_default()).join("axe-core/axe.min.js");
    fs::read_to_string(file).inspect_err(|_| skip("axe-core")).ok()
}
