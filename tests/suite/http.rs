//! `std.http`, against servers that each test starts on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::Barrier;
use std::thread;

use crate::loopback::{self, read_message};
use crate::support::{Folder, Run, finish};

const CLIENT: &str = include_str!("../programs/client.ry");

/// The port of a server whose script sees each request in lower case.
fn serve(answer: impl Fn(&str) -> String + Send + Sync + 'static) -> u16 {
    loopback::serve(move |request| answer(&request.to_lowercase()))
}

fn ok(body: &str) -> String {
    format!(
        "HTTP/1.1 200 OK\r\nX-Tag: a\r\nx-tag: b\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// Redirects `/STATUS/LOCATION`, and echoes any other request.
fn echo(request: &str) -> String {
    match loopback::target(request)[1..].split_once('/') {
        Some((status, location)) if status.starts_with("30") => {
            format!("HTTP/1.1 {status} Moved\r\nlocation: {location}\r\ncontent-length: 0\r\n\r\n")
        }
        _ => ok(request),
    }
}

fn fetch_with(folder: &Folder, options: &[&str], method: &str, url: &str) -> Run {
    let mut command = folder.command(&[options, &["client.ry", method, url]].concat());
    finish(command.env("TOKEN", "swordfish"), "")
}

fn fetch(options: &[&str], method: &str, url: &str) -> Run {
    fetch_with(&Folder::with(&[("client.ry", CLIENT)]), &[&["run"], options].concat(), method, url)
        .exits(0)
}

#[test]
fn sends_what_it_is_given() {
    let url = format!("http://127.0.0.1:{}/a b?é\r\nx: y#part", serve(echo));
    let run = fetch(&[], "patch", &url).shows("200 a, b patch /a%20b?%c3%a9%0d%0ax:%20y http/1.1");
    run.shows("authorization: swordfish").shows("\r\n\r\nbody");
}

#[test]
fn a_header_may_hold_any_letter() {
    let folder = Folder::with(&[("client.ry", &CLIENT.replace("kept", "café"))]);
    let url = format!("http://127.0.0.1:{}/", serve(echo));
    fetch_with(&folder, &["run"], "get", &url).shows("x-note: café");
}

#[test]
fn a_line_break_in_a_header_is_refused() {
    let folder = Folder::with(&[("client.ry", CLIENT)]);
    let url = format!("http://127.0.0.1:{}/", serve(echo));
    let mut command = folder.command(&["run", "client.ry", "get", &url]);
    finish(command.env("TOKEN", "a\r\nCookie: b"), "").shows("Unreachable").shows("line break");
}

#[test]
fn redirects_keep_or_change_the_method() {
    let port = serve(echo);
    fetch(&[], "post", &format!("http://127.0.0.1:{port}/302//next")).shows(" get /next ");
    let kept = fetch(&[], "post", &format!("http://127.0.0.1:{port}/308/../next"));
    kept.shows(" post /next ").shows("swordfish").shows("body");
    let endless = format!("http://127.0.0.1:{port}{}/", "/301/".repeat(11));
    fetch(&[], "get", &endless).shows("too many redirects");
}

#[test]
fn every_redirect_passes_the_gate() {
    let port = serve(echo);
    let url = format!("http://127.0.0.1:{port}/307/http://localhost:{port}/next");
    assert!(!fetch(&[], "get", &url).shows("x-note: kept").stdout.contains("swordfish"));
    fetch(&["--allow-host", "127.0.0.1"], "get", &url).shows("HostNotAllowed(host: \"localhost\")");
    fetch(&["--at-most", "network=1/run"], "get", &url).shows("OverBudget(host: \"localhost\")");
    let guarded =
        "needs environment(\"TOKEN\") only to console or network.http(\"127.0.0.1\"), console,";
    let folder = Folder::with(&[("client.ry", &CLIENT.replace("needs console,", guarded))]);
    fetch_with(&folder, &["run"], "get", &url).shows("Guarded(");
}

#[test]
fn the_host_is_what_follows_the_user() {
    let url = format!("http://127.0.0.1@localhost:{}/", serve(echo));
    // Base64 of `127.0.0.1:`, which the server echoes in lower case.
    let folder = Folder::with(&[("client.ry", &CLIENT.replace("Authorization", "X-Token"))]);
    fetch_with(&folder, &["run"], "get", &url).shows("authorization: basic mti3ljaumc4xog==");
    fetch(&["--allow-host", "127.0.0.1"], "get", &url).shows("HostNotAllowed(host: \"localhost\")");
}

#[test]
fn a_broken_answer_is_a_failure() {
    for (answer, failure) in [
        ("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\ncut", "before the whole answer"),
        ("HTTP/1.1 200 OK\r\ncontent-length: 999999999\r\n\r\n", "larger than 256 MiB"),
        ("", "before the whole answer"),
        ("SSH-2.0\r\n\r\n", "not valid HTTP"),
        ("HTTP/1.1 404 No\r\ncontent-length: 4\r\n\r\ngone", "status: 404, body: \"gone\""),
    ] {
        fetch(&[], "get", &format!("http://127.0.0.1:{}/", serve(|_| answer.into())))
            .shows(failure);
    }
}

#[test]
fn a_chunked_body_is_whole_or_a_failure() {
    let fetch_chunks = |chunks: &'static str| {
        let port = serve(move |_| {
            format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{chunks}")
        });
        fetch(&[], "get", &format!("http://127.0.0.1:{port}/"))
    };
    let whole = "3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n";
    fetch_chunks(whole).shows("200 - onetwo");
    for length in 0..whole.find('0').unwrap() {
        fetch_chunks(&whole[..length]).shows("Unreachable").shows("before the whole answer");
    }
}

#[test]
fn interim_answers_are_skipped() {
    let interim = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nx-tag: early\r\n\r\n";
    let port = serve(move |_| format!("{interim}{}", ok("final")));
    fetch(&[], "post", &format!("http://127.0.0.1:{port}/")).shows("200 a, b final");
}

#[test]
fn a_connection_is_used_again_where_that_is_safe() {
    // Each connection answers two requests with its number, and drops a third.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (number, stream) in listener.incoming().flatten().enumerate() {
            thread::spawn(move || {
                let mut reader = BufReader::new(&stream);
                for _ in 0..2 {
                    read_message(&mut reader);
                    _ = (&stream).write_all(ok(&number.to_string()).as_bytes());
                }
                read_message(&mut reader)
            });
        }
    });
    let folder = Folder::with(&[("client.ry", &CLIENT.replace(" concurrently", ""))]);
    for (method, numbers) in [("get", [0, 0, 1]), ("post", [2, 3, 4])] {
        let expected = numbers.map(|number| format!("200 a, b {number}\n")).concat();
        assert_eq!(folder.renyi(&["run", "client.ry", method, &url, &url, &url]).stdout, expected);
    }
}

#[test]
fn a_proxy_in_the_environment_is_not_used() {
    let (folder, port) = (Folder::with(&[("client.ry", CLIENT)]), serve(|_| ok("direct")));
    let proxy = format!("http://127.0.0.1:{}", serve(|_| ok("proxied")));
    let mut command =
        folder.command(&["run", "client.ry", "get", &format!("http://127.0.0.1:{port}/")]);
    command.env("ALL_PROXY", proxy).env_remove("NO_PROXY").env_remove("no_proxy");
    finish(&mut command, "").shows("direct");
}

#[test]
fn an_ipv6_address_is_checked_in_its_shortest_form() {
    let url = format!("http://[0:0::1]:{}/", serve(echo));
    fetch(&["--allow-host", "127.0.0.1"], "get", &url).shows("HostNotAllowed(host: \"::1\")");
}

#[test]
fn requests_overlap_and_keep_their_order() {
    // No request is answered until all have arrived.
    let all_here = Barrier::new(64);
    let port = serve(move |request| {
        all_here.wait();
        ok(request.split(' ').nth(1).unwrap())
    });
    let folder = Folder::with(&[("client.ry", CLIENT)]);
    let mut command = folder.command(&["record", "client.ry", "get"]);
    command.args((0..64).map(|number| format!("http://127.0.0.1:{port}/{number}")));
    let expected: String = (0..64).map(|number| format!("200 a, b /{number}\n")).collect();
    assert_eq!(finish(&mut command, "").exits(0).stdout, expected);
    assert_eq!(folder.renyi(&["reproduce", "client.recording.json"]).exits(0).stdout, expected);
}

#[test]
fn an_echoed_secret_is_redacted_in_text_and_in_bytes() {
    let folder = Folder::with(&[("client.ry", CLIENT)]);
    let url = format!("http://127.0.0.1:{}/", serve(|_| ok("swordfish")));
    for name in ["TOKEN", "authorization"] {
        fetch_with(&folder, &["record", "--redact", name], "get", &url).exits(0).shows("swordfish");
        let recording = folder.read("client.recording.json");
        assert!(
            !recording.contains("swordfish") && !recording.contains("c3dvcmRmaXNo"),
            "{recording}"
        );
        fetch_with(&folder, &["run", "--replay", "client.recording.json"], "get", &url).exits(0);
    }
}

#[test]
fn only_a_trusted_certificate_is_accepted() {
    const SERVER: &str = "import http.server as h, ssl
server = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain('own.pem', 'own.key')
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
for _ in range(3): server.handle_request()";
    let folder = Folder::with(&[("client.ry", CLIENT), ("page", "over TLS")]);
    for name in ["own", "other"] {
        let options = format!(
            "req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem \
             -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE"
        );
        finish(Command::new("openssl").args(options.split(' ')).current_dir(folder.path()), "")
            .exits(0);
    }
    let mut python = Command::new("python3");
    python.args(["-c", SERVER]).current_dir(folder.path());
    let mut server = python.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let trusting = |roots: &str, host: &str| {
        let mut command =
            folder.command(&["run", "client.ry", "get", &format!("https://{host}:{port}/page")]);
        finish(command.env("SSL_CERT_FILE", roots).env_remove("SSL_CERT_DIR"), "")
    };
    let runs = [("own.pem", "localhost"), ("other.pem", "localhost"), ("own.pem", "127.0.0.1")];
    let [trusted, untrusted, misnamed] = runs.map(|(roots, host)| trusting(roots, host));
    server.kill().and_then(|()| server.wait()).unwrap();
    trusted.shows("200 - over TLS");
    untrusted.shows("Unreachable").shows("certificate");
    misnamed.shows("Unreachable").shows("certificate");
}
