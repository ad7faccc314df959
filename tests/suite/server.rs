//! `std.server`, through raw connections on loopback.

use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::time::Duration;

use crate::loopback::read_message;
use crate::support::{self, Folder, free_port, repository};

const SERVICE: &str = include_str!("../programs/service.ry");

struct Service {
    process: support::Service,
    port: u16,
    folder: Folder,
}

impl Service {
    fn start() -> Service {
        Service::running(Folder::with(&[("service.ry", SERVICE)]), &["run", "service.ry"])
    }

    /// Gives the command a free port as its last argument, and waits until it listens there.
    fn running(folder: Folder, words: &[&str]) -> Service {
        let port = free_port();
        let mut command = folder.command(words);
        command.arg(port.to_string());
        command.env("TOKEN", "swordfish").stderr(Stdio::null());
        Service { process: support::Service::start(&mut command, port), port, folder }
    }

    fn send(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn ask(&self, request: &str) -> String {
        read_message(&mut BufReader::new(&self.send(request)))
    }

    fn get(&self, target: &str) -> String {
        self.ask(&format!("GET {target} HTTP/1.1\r\n\r\n"))
    }
}

#[track_caller]
fn assert_status(answer: &str, status: u16) {
    assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")), "{answer}");
}

#[test]
fn decodes_requests_on_a_kept_connection() {
    let service = Service::start();
    let stream = service.send(
        "GET /a%20b+%zz?x=1&x=%C3%A9+2&flag&bad=%ff HTTP/1.1\r\nX-Note: 1\r\nX-Note:  2 \r\n\r\n\
         POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n",
    );
    let mut answers = BufReader::new(&stream);
    let first = read_message(&mut answers);
    let decoded = r#""path":"/a b+%zz","query":{"x":"é 2","flag":"","bad":"�"},"note":"2""#;
    assert!(first.contains(decoded) && first.contains("content-type: application/json"), "{first}");
    assert!(read_message(&mut answers).ends_with(r#""body":"abc"}"#));
}

#[test]
fn no_client_and_no_waiting_handler_holds_up_another() {
    let service = Service::start();
    let unfinished = [
        "",
        "GET / HT",
        "POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\nab",
        "GET /slow HTTP/1.1\r\n\r\n",
    ];
    let _open = unfinished.map(|request| service.send(request));
    assert_status(&service.get("/"), 200);
}

#[test]
fn bad_requests_do_not_reach_the_handler() {
    let service = Service::start();
    assert_status(&service.ask("nonsense\r\n\r\n"), 400);
    assert_status(&service.ask("POST /crash HTTP/1.1\r\ncontent-length: 16777217\r\n\r\n"), 413);
    let endless_head = format!("GET /crash HTTP/1.1\r\nx: {}", "a".repeat(1 << 16));
    assert_status(&service.ask(&endless_head[..1 << 16]), 431);
    assert_status(&service.get("/"), 200);
}

#[test]
fn a_split_header_or_a_guarded_answer_becomes_500() {
    let service = Service::start();
    assert!(service.get("/header?value=fine").contains("x-value: fine\r\n"));
    assert!(service.get("/header?value=caf%c3%a9").contains("x-value: café\r\n"));
    for target in ["/header?value=a%0d%0aSet-Cookie:+swordfish", "/secret"] {
        let answer = service.get(target);
        assert_status(&answer, 500);
        assert!(!answer.contains("swordfish"));
    }
    assert_status(&service.get("/"), 200);
}

#[test]
fn a_crash_is_answered_and_then_ends_the_program() {
    let mut service = Service::start();
    assert_status(&service.get("/crash"), 500);
    assert_eq!(service.process.0.wait().unwrap().code(), Some(2));
}

#[test]
fn listens_on_one_loopback_address_and_reports_a_taken_port() {
    let service = Service::start();
    // This would collide with a server that listened on every address.
    TcpListener::bind(("127.0.0.2", service.port)).unwrap();
    service
        .folder
        .renyi(&["run", "service.ry", &service.port.to_string()])
        .exits(1)
        .says("PortInUse");
}

#[test]
fn the_example_server_answers_its_client() {
    let folder = Folder::copy_of(&repository("examples"));
    let service = Service::running(folder, &["run", "notes_server.ry", "--port"]);
    let port = service.port.to_string();
    let client = |words: &[&str]| {
        service.folder.renyi(&[&["run", "notes_client.ry", "--port", &port], words].concat())
    };
    let odd = "Zoë's \"R&D\" 100%'); --";
    assert_eq!(client(&["Buy tea", odd]).exits(0).stdout, format!("   1  Buy tea\n   2  {odd}\n"));
    assert_eq!(client(&["--find", "&D\" 100%'"]).exits(0).stdout, format!("   2  {odd}\n"));
    client(&[" "]).exits(1).says("ConstraintViolation");
    assert_status(&service.ask("POST /notes HTTP/1.1\r\ncontent-length: 2\r\n\r\n{}"), 400);
    assert_status(&service.ask("DELETE /notes HTTP/1.1\r\n\r\n"), 405);
    assert_status(&service.get("/notes.db"), 404);
}
