//! The same pages in Firefox, and behind a proxy with TLS.

use std::{fs, process::Command, sync::Arc};

use kontingent_servers::{Launch, Process, Scratch, free_port};
use serde_json::{Value, json};
use tokio::{net::TcpStream, sync::Mutex};

use super::browser::Browser;
use crate::world::*;

/// Signs in, edits a plan, and opens the portal by a link from the console.
async fn tour(browser: &Browser, server: &Server, origin: &str) {
    let address = async || text(&browser.run("return location.href").await);
    server.member("admin@example.com", "admin").await;
    browser.sign_in(&format!("{origin}/plans/basic/edit"), "admin@example.com", PASSWORD).await;
    browser.fill(&[("limits.0.max", "25")]).await;
    eventually("it was read back", async || browser.text(".sentence").await == "25 units a day")
        .await;
    browser.press("Save plan").await;
    assert_eq!(address().await, format!("{origin}/plans/basic"));
    browser.press("Move tenants").await;
    browser.press("Yes, go ahead").await;
    server.spend(5).await;

    browser.go(&format!("{origin}/tenants/acme")).await;
    browser.press("Link to its portal").await;
    browser.go(&browser.text("#secret").await).await;
    browser.shows("20 of 25 units left").await;
    browser.press("Caps").await;
    browser.fill(&[("max", "20")]).await;
    browser.press("Set cap").await;
    browser.shows("At most 20 units a month").await;
    assert!(address().await.starts_with(&format!("{origin}/portal/")));
}

#[tokio::test]
async fn in_firefox() {
    let Some(browser) = Browser::firefox().await else { return };
    let (_world, server) = start(&daily(10)).await;
    tour(&browser, &server, &server.control_url).await;
}

/// nginx with a certificate for 127.0.0.1, from an authority of its own.
struct TlsProxy {
    port: u16,
    files: Scratch,
}

impl TlsProxy {
    fn new() -> Option<Self> {
        (is_installed("nginx") && is_installed("openssl")).then_some(())?;
        let files = Scratch::new().unwrap();
        for subject in [
            "-subj /CN=authority -keyout authority.key -out authority.pem",
            "-subj /CN=proxy -keyout proxy.key -out proxy.pem -CA authority.pem -CAkey authority.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false",
        ] {
            let request = format!(
                "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 {subject}"
            );
            let made = Command::new("openssl")
                .args(request.split_whitespace())
                .current_dir(&*files)
                .output()
                .unwrap();
            assert!(made.status.success(), "{made:?}");
        }
        Some(Self { port: free_port(), files })
    }

    fn origin(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// With the headers that the manual asks for.
    async fn start(&self, upstream: &str) -> Process {
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path .;"));
        let configuration = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{ access_log off; {} server {{
                 listen 127.0.0.1:{} ssl; ssl_certificate proxy.pem; ssl_certificate_key proxy.key;
                 location / {{ proxy_pass {upstream}; proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Proto https; }}
             }} }}",
            temporary.concat(),
            self.port,
        );
        fs::write(self.files.join("nginx.conf"), configuration).unwrap();
        let nginx = Launch::new("nginx", &self.files.join("log"))
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .args([&*self.files]);
        let nginx = nginx.spawn().unwrap();
        eventually("nginx listened", async || {
            TcpStream::connect(("127.0.0.1", self.port)).await.is_ok()
        })
        .await;
        nginx
    }
}

#[tokio::test]
async fn behind_tls_cookies_links_and_redirects_are_right_and_the_docs_make_a_call() {
    let (Some(browser), Some(proxy)) = (Browser::start().await, TlsProxy::new()) else { return };
    let (world, origin) = (World::new(&daily(10)).await, proxy.origin());
    let server = world.serve(&[&format!("--public-url={origin}")]);
    let _nginx = proxy.start(&server.control_url).await;
    tour(&browser, &server, &origin).await;
    let cookies = browser.cookies().await;
    assert!(
        cookies.len() >= 4
            && cookies.iter().all(|own| own["secure"] == true && own["httpOnly"] == true),
        "{cookies:?}"
    );
    browser.go(&format!("{origin}/members")).await;
    browser.fill(&[("email", "finance@example.com")]).await;
    browser.press("Make an invitation").await;
    assert!(browser.text("#secret").await.starts_with(&format!("{origin}/invitation#")));

    browser.go(&format!("{origin}/docs")).await;
    let click = async |selector: &str| {
        let script = format!(
            "const found = document.querySelector({selector:?}); found?.click(); return !!found"
        );
        eventually(selector, async || browser.run(&script).await == true).await;
    };
    click("#operations-Deciding-check .opblock-summary-control").await;
    browser.shows("kontingent tokens create --role backend").await;
    click(".try-out__btn").await;
    click(".body-param__text").await;
    let Credentials { backend, key, .. } = &world.credentials;
    let body = json!({"key": key, "operation": "search"}).to_string();
    browser
        .run(&format!(
            "ui.preauthorizeApiKey('token', {backend:?}); const field = document.querySelector('.body-param__text');
             Object.getOwnPropertyDescriptor(HTMLTextAreaElement.prototype, 'value').set.call(field, {body:?});
             field.dispatchEvent(new Event('input', {{bubbles: true}}))"
        ))
        .await;
    click(".execute").await;
    eventually("it was decided", async || {
        browser.text(".live-responses-table").await.contains(r#""allowed": true"#)
    })
    .await;
    assert_eq!(world.billed("acme").await, 6);
}

#[tokio::test]
async fn a_webhook_reaches_a_receiver_over_https_whose_certificate_is_trusted() {
    let Some(proxy) = TlsProxy::new() else { return };
    let received = Arc::<Mutex<Vec<Value>>>::default();
    let seen = received.clone();
    let receiver =
        axum::Router::new().fallback(async move |axum::Json(event)| seen.lock().await.push(event));
    let _nginx = proxy.start(&listen(receiver).await).await;

    let mut world = World::new(&plan("")).await;
    let server = world.serve(&["--allow-private-webhooks"]);
    let path = format!(
        "webhooks/{}",
        text(&server.must("POST webhooks", json!({"url": proxy.origin()})).await["id"])
    );
    let event = server.must(&format!("POST {path}/test"), Value::Null).await;
    let attempts =
        async || server.items(&format!("{path}/deliveries")).await[0]["attempts"].to_string();
    eventually("the certificate was refused", async || attempts().await.contains("certificate"))
        .await;
    assert_eq!(received.lock().await.len(), 0);
    server.kill();

    world
        .stores
        .environment
        .push(("SSL_CERT_FILE".into(), proxy.files.join("authority.pem").display().to_string()));
    let _server = world.serve(&["--allow-private-webhooks"]);
    world.at_ms(60_000).await;
    eventually("it arrived", async || {
        received.lock().await.iter().any(|own| own["type"] == event["type"])
    })
    .await;
}
