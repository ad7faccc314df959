//! A scripted HTTP endpoint on loopback, standing in for a model service.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::loopback::{response, serve, target};

/// A request as it arrived; header names are in lower case.
#[derive(Clone, Debug)]
pub struct Received {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

impl Received {
    /// The content of the last message.
    pub fn prompt(&self) -> &str {
        self.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
    }
}

pub struct Reply {
    pub status: u16,
    pub header: &'static str,
    pub body: Value,
}

impl Reply {
    pub fn json(status: u16, body: Value) -> Self {
        Self { status, header: "", body }
    }

    /// A finished chat completion.
    pub fn saying(content: impl Into<Value>) -> Self {
        let message = json!({"role": "assistant", "content": content.into()});
        Self::json(200, json!({"choices": [{"message": message, "finish_reason": "stop"}]}))
    }
}

pub struct Endpoint {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Endpoint {
    /// Answers each request on a thread of its own; the script also gets its index.
    pub fn start(script: impl Fn(usize, &Received) -> Reply + Send + Sync + 'static) -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&received);
        let port = serve(move |text| {
            let request = parsed(text);
            let index = {
                let mut log = log.lock().unwrap();
                log.push(request.clone());
                log.len() - 1
            };
            let Reply { status, header, body } = script(index, &request);
            response(status, header, &body.to_string())
        });
        Self { url: format!("http://127.0.0.1:{port}/v1"), received }
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

fn parsed(request: &str) -> Received {
    let (head, body) = request.split_once("\r\n\r\n").unwrap();
    let fields = head.lines().skip(1).map(|line| line.split_once(':').unwrap());
    Received {
        path: target(request).to_string(),
        headers: fields.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect(),
        body: serde_json::from_str(body).unwrap(),
    }
}
