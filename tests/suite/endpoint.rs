//! A scripted HTTP endpoint on loopback, standing in for a model service.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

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
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let received = Arc::new(Mutex::new(Vec::new()));
        let (log, script) = (Arc::clone(&received), Arc::new(script));
        thread::spawn(move || {
            for stream in listener.incoming() {
                let (log, script) = (Arc::clone(&log), Arc::clone(&script));
                thread::spawn(move || {
                    let stream = stream.unwrap();
                    let request = read_request(&stream);
                    let index = {
                        let mut log = log.lock().unwrap();
                        log.push(request.clone());
                        log.len() - 1
                    };
                    write_reply(&stream, &script(index, &request));
                });
            }
        });
        Self { url, received }
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

fn read_request(stream: &TcpStream) -> Received {
    let mut reader = BufReader::new(stream);
    let mut head = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let path = head.next().unwrap().split(' ').nth(1).unwrap().to_string();
    let headers: HashMap<String, String> = head
        .map(|line| {
            let (name, value) = line.split_once(':').unwrap();
            (name.to_lowercase(), value.trim().to_string())
        })
        .collect();
    let mut body = vec![0; headers["content-length"].parse().unwrap()];
    reader.read_exact(&mut body).unwrap();
    Received { path, headers, body: serde_json::from_slice(&body).unwrap() }
}

fn write_reply(mut stream: &TcpStream, reply: &Reply) {
    let Reply { status, header, body } = reply;
    let body = body.to_string();
    let head = format!("{header}content-length: {}\r\nconnection: close", body.len());
    // The client may have given up waiting.
    write!(stream, "HTTP/1.1 {status} Scripted\r\n{head}\r\n\r\n{body}").ok();
}
