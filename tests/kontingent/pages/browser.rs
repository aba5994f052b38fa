//! Headless Chromium or Firefox, driven by WebDriver's commands.

use std::{path::Path, process::Command};

use kontingent_servers::{Launch, Process, Scratch, free_port};
use reqwest::Method;
use serde_json::{Value, json};

use super::marionette::Marionette;
use crate::world::*;

pub struct Browser {
    session: String,
    /// Takes the commands in place of `session`.
    firefox: Option<tokio::sync::Mutex<Marionette>>,
    _driver: Process,
    _profile: Scratch,
}

impl Browser {
    /// `None` where it is not installed.
    pub async fn start() -> Option<Self> {
        is_installed("chromedriver").then_some(())?;
        let (profile, port) = (Scratch::new().unwrap(), free_port());
        let driver = Launch::new("chromedriver", &profile.join("log"))
            .args([format!("--port={port}")])
            .spawn_until("started successfully")
            .unwrap();
        // On a pipe, the browser ends when its driver does.
        let flags = "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --no-proxy-server --remote-debugging-pipe --hide-scrollbars --window-size=1280,900";
        let args: Vec<_> = flags
            .split_whitespace()
            .map(String::from)
            .chain([format!("--user-data-dir={}", profile.join("data").display())])
            .collect();
        let mut browser = Self {
            session: format!("http://127.0.0.1:{port}/session"),
            firefox: None,
            _driver: driver,
            _profile: profile,
        };
        let wanted = json!({"acceptInsecureCerts": true, "goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "SEVERE"}, "timeouts": {"script": 120_000}});
        let session = browser.command("", json!({"capabilities": {"alwaysMatch": wanted}})).await;
        browser.session += &format!("/{}", text(&session["sessionId"]));
        Some(browser)
    }

    /// `None` where it is not installed.
    pub async fn firefox() -> Option<Self> {
        let program = ["firefox", "firefox-esr"]
            .into_iter()
            .find(|name| Command::new(name).arg("--version").output().is_ok());
        let program = program.ok_or_else(|| skip("firefox-esr")).ok()?;
        let (profile, port) = (Scratch::new().unwrap(), free_port());
        std::fs::write(
            profile.join("user.js"),
            format!(r#"user_pref("marionette.port", {port});"#),
        )
        .unwrap();
        // Firefox's own calls home end at a proxy that passes nothing on. Loopback bypasses it.
        let dead_end = listen(axum::Router::new()).await;
        let proxies = ["http_proxy", "https_proxy"].map(|name| (name.into(), dead_end.clone()));
        let firefox = Launch::new(program, &profile.join("log"))
            .args(["--headless", "--no-remote", "--marionette", "--profile"])
            .args([&*profile])
            .envs(proxies.into_iter().chain([("HOME".into(), profile.display().to_string())]))
            .spawn()
            .unwrap();
        let connection = Some(Marionette::connect(port).await.into());
        let browser = Self {
            session: String::new(),
            firefox: connection,
            _driver: firefox,
            _profile: profile,
        };
        browser.command("", json!({})).await;
        Some(browser)
    }

    async fn attempt(&self, path: &str, body: Value) -> Reply {
        if let Some(firefox) = &self.firefox {
            return firefox.lock().await.send(path, body).await;
        }
        send(request(Method::POST, &format!("{}{path}", self.session)).json(&body)).await
    }

    async fn command(&self, path: &str, body: Value) -> Value {
        let mut reply = self.attempt(path, body).await;
        assert_eq!(reply.status, 200, "{path}: {}", reply.body["value"]["message"]);
        reply.body["value"].take()
    }

    async fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.command("/goog/cdp/execute", json!({"cmd": command, "params": parameters})).await
    }

    pub async fn run(&self, script: &str) -> Value {
        self.command("/execute/sync", json!({"script": script, "args": []})).await
    }

    pub async fn go(&self, url: &str) {
        self.command("/url", json!({"url": url})).await;
    }

    /// `back` or `refresh`.
    pub async fn navigate(&self, how: &str) {
        self.command(&format!("/{how}"), json!({})).await;
    }

    pub async fn cookies(&self) -> Vec<Value> {
        list(&self.devtools("Storage.getCookies", json!({})).await["cookies"]).into()
    }

    async fn find(&self, xpath: &str) -> String {
        let found = self.attempt("/element", json!({"using": "xpath", "value": xpath})).await;
        assert_eq!(found.status, 200, "no {xpath} in:\n{}", self.text("body").await);
        format!(
            "/element/{}",
            text(found.body["value"].as_object().unwrap().values().next().unwrap())
        )
    }

    /// Types into fields, or chooses by value in lists, by their names.
    pub async fn fill(&self, fields: &[(&str, &str)]) {
        for (name, value) in fields {
            if self
                .run(&format!("return !!document.querySelector('select[name=\"{name}\"]')"))
                .await
                == true
            {
                self.click(&format!("//select[@name='{name}']/option[@value='{value}']")).await;
            } else {
                let field = self.find(&format!("//*[@name='{name}']")).await;
                self.command(&format!("{field}/clear"), json!({})).await;
                self.command(&format!("{field}/value"), json!({"text": value})).await;
            }
        }
    }

    pub async fn click(&self, xpath: &str) {
        self.command(&format!("{}/click", self.find(xpath).await), json!({})).await;
    }

    /// Presses Enter on the first button or link with these words, and waits for the next page.
    pub async fn press(&self, words: &str) {
        let element = self.find(&format!("(//button|//a)[normalize-space()='{words}']")).await;
        self.run("window.isOld = true").await;
        self.command(&format!("{element}/value"), json!({"text": "\u{e007}"})).await;
        let is_new = json!({"script": "return !window.isOld && document.readyState == 'complete'", "args": []});
        eventually("the next page loaded", async || {
            self.attempt("/execute/sync", is_new.clone()).await.body["value"] == true
        })
        .await;
    }

    pub async fn tab(&self, times: usize) {
        let presses: Vec<_> = (0..times)
            .flat_map(|_| ["keyDown", "keyUp"])
            .map(|kind| json!({"type": kind, "value": "\u{e004}"}))
            .collect();
        self.command(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keyboard", "actions": presses}]}),
        )
        .await;
    }

    /// What is shown of the first match, on one line.
    pub async fn text(&self, selector: &str) -> String {
        let shown =
            self.run(&format!("return document.querySelector({selector:?})?.innerText")).await;
        text(&shown).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub async fn shows(&self, expected: &str) {
        let shown = self.text("body").await;
        assert!(shown.contains(expected), "{expected:?} is not in: {shown}");
    }

    pub async fn sign_in(&self, url: &str, email: &str, password: &str) {
        self.go(url).await;
        self.fill(&[("email", email), ("password", password)]).await;
        self.press("Sign in").await;
    }

    pub async fn emulate(&self, width: u32, scheme: &str) {
        self.devtools(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": 860, "deviceScaleFactor": 1, "mobile": false}),
        )
        .await;
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        )
        .await;
    }

    /// Of scripts and of the content security policy, since it was last asked.
    pub async fn errors(&self) -> Vec<String> {
        let log = self.command("/se/log", json!({"type": "browser"})).await;
        list(&log)
            .iter()
            .filter(|entry| entry["source"] != "network")
            .map(|entry| text(&entry["message"]))
            .collect()
    }

    pub async fn screenshot(&self, file: &Path) {
        use base64::{Engine, engine::general_purpose::STANDARD};
        let size = self.run("return {x: 0, y: 0, scale: 1, width: innerWidth, height: Math.min(document.documentElement.scrollHeight, 2000)}").await;
        let image = self
            .devtools(
                "Page.captureScreenshot",
                json!({"captureBeyondViewport": true, "clip": size}),
            )
            .await;
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, STANDARD.decode(text(&image["data"])).unwrap()).unwrap();
    }
}

pub async fn signed_in(catalog: &str) -> Option<(World, Server, Browser)> {
    let browser = Browser::start().await?;
    let (world, server) = start(catalog).await;
    server.member("admin@example.com", "admin").await;
    browser.sign_in(&server.control_url, "admin@example.com", PASSWORD).await;
    Some((world, server, browser))
}
