//! The HTTP server that tests start on loopback, to stand in for a site, a registry or a service.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

/// Gives the port of a server that answers each request with those raw bytes, on its own thread.
pub fn serve(answer: impl Fn(&str) -> String + Send + Sync + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, answer) = (listener.local_addr().unwrap().port(), Arc::new(answer));
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = answer.clone();
            thread::spawn(move || {
                let request = read_message(&mut BufReader::new(&stream));
                // The client may have given up waiting.
                stream.write_all(answer(&request).as_bytes()).ok();
            });
        }
    });
    port
}

/// A request or a response, whose body has a `content-length`.
pub fn read_message(stream: &mut BufReader<&TcpStream>) -> String {
    let mut message = String::new();
    while !message.ends_with("\r\n\r\n") && stream.read_line(&mut message).unwrap() > 0 {}
    let head = message.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    stream.take(length.unwrap_or(0)).read_to_string(&mut message).unwrap();
    message
}

/// The path and the query of a request.
pub fn target(request: &str) -> &str {
    request.split(' ').nth(1).unwrap()
}

/// A whole response; each of `headers` ends its own line.
pub fn response(status: u16, headers: &str, body: &str) -> String {
    let head = format!("{headers}content-length: {}\r\nconnection: close", body.len());
    format!("HTTP/1.1 {status} Scripted\r\n{head}\r\n\r\n{body}")
}
