//! `serve --watch`, against a server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crate::support::{Folder, Service, free_port};

fn service(port: u16, answer: &str) -> String {
    format!(
        r#"module app
  purpose: A service.

import std.server exposing Port, Request, Response, StartError

public function main() or fails with StartError needs network.socket
  purpose: Serve.

  server.serve(port: Port({port}), handler: answer) otherwise fail
end

function answer(request: Request) returns Response
  return server.ok({answer})
end
"#
    )
}

fn get(port: u16) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    stream.write_all(b"GET /page HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    Ok(answer.split("\r\n\r\n").last().unwrap().into())
}

#[test]
fn a_good_edit_restarts_the_service_and_a_bad_one_does_not() {
    let port = free_port();
    let folder = Folder::with(&[("app.ry", &service(port, "request.path"))]);
    let mut command = folder.command(&["serve", "--watch", "app.ry"]);
    let mut server = Service::start(command.stderr(Stdio::piped()), port);
    let (sender, lines) = mpsc::channel();
    let stderr = BufReader::new(server.0.stderr.take().unwrap());
    thread::spawn(move || stderr.lines().map_while(Result::ok).try_for_each(|it| sender.send(it)));
    let awaited = |text: &str| loop {
        let line = lines.recv_timeout(Duration::from_secs(30)).expect(text);
        if line.contains(text) {
            break line;
        }
    };

    assert_eq!(get(port).unwrap(), "/page");

    folder.write("app.ry", service(port, "request.nonsense"));
    awaited("unknown-field");
    awaited("the last good version keeps serving");
    assert_eq!(get(port).unwrap(), "/page");

    folder.write("app.ry", service(port, "request.method"));
    // The socket stays open, so no request is refused on the way.
    let answers = (0..3000).map(|_| {
        thread::sleep(Duration::from_millis(10));
        get(port).unwrap()
    });
    assert_eq!(answers.into_iter().find(|answer| answer != "/page").unwrap(), "GET");
    assert!(awaited("restarted").contains("app.answer"));
}
