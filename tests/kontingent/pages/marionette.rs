//! Marionette, the protocol that Firefox itself speaks in place of WebDriver. Debian has no driver
//! that would translate.

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::world::*;

pub struct Marionette(BufReader<TcpStream>);

impl Marionette {
    pub async fn connect(port: u16) -> Self {
        let mut stream = None;
        eventually("Firefox listened", async || {
            stream = TcpStream::connect(("127.0.0.1", port)).await.ok();
            stream.is_some()
        })
        .await;
        let mut connection = Self(BufReader::new(stream.unwrap()));
        assert_eq!(connection.read().await["marionetteProtocol"], 3);
        connection
    }

    /// A message is its length, a colon, and JSON.
    async fn read(&mut self) -> Value {
        let mut length = Vec::new();
        self.0.read_until(b':', &mut length).await.unwrap();
        let mut message =
            vec![0; String::from_utf8(length).unwrap().trim_end_matches(':').parse().unwrap()];
        self.0.read_exact(&mut message).await.unwrap();
        serde_json::from_slice(&message).unwrap()
    }

    /// Takes a WebDriver command's path within its session, and answers as WebDriver would.
    pub async fn send(&mut self, path: &str, mut body: Value) -> Reply {
        let command = match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            [] => "NewSession",
            ["url"] => "Navigate",
            ["execute", "sync"] => "ExecuteScript",
            ["element"] => "FindElement",
            ["element", id, action] => {
                body["id"] = id.into();
                match action {
                    "click" => "ElementClick",
                    "clear" => "ElementClear",
                    _ => "ElementSendKeys",
                }
            }
            _ => panic!("{path} has no translation"),
        };
        if command == "ExecuteScript" {
            // Without this, a script would not see what earlier ones have set on `window`.
            body["sandbox"] = Value::Null;
        }
        let message = json!([0, 1, format!("WebDriver:{command}"), body]).to_string();
        self.0.write_all(format!("{}:{message}", message.len()).as_bytes()).await.unwrap();
        let answer = self.read().await;
        match &answer[2] {
            Value::Null => Reply::new(200, Default::default(), answer[3].to_string()),
            error => Reply::new(500, Default::default(), json!({"value": error}).to_string()),
        }
    }
}
