//! `std.http`.

use std::time::{Duration, Instant};

use super::{Answer, Fault, Group, clock, json};
use crate::effects::Gate;
use crate::effects::capability::{Kinds, Touch};
use crate::effects::outside::http::{Address, Request, Response, Trouble};
use crate::effects::waits;
use crate::value::{Bytes, Entries, Map, Ref, Value};

pub static GROUP: Group = primitives! {
    "std.http.";
    layout "Reply" is "(Integer, Map<Text, Text>, Text, Bytes)";
    layout "HttpError" is "Unreachable(Text, Text) | Timeout(Text) | HostNotAllowed(Text) \
        | Status(Text, Integer, Text) | OverBudget(Text)";
    "get" "(Text) Reply ! HttpError" needs "network.http" => get,
    "get_with" "(Text, Map<Text, Text>) Reply ! HttpError" needs "network.http" => get_with,
    "delete" "(Text) Reply ! HttpError" needs "network.http" => delete,
    "post" "(Text, Text, Map<Text, Text>) Reply ! HttpError" needs "network.http" => post,
    "put" "(Text, Text, Map<Text, Text>) Reply ! HttpError" needs "network.http" => put,
    "post_json" "(Text, A) Reply ! HttpError" needs "network.http" => post_json,
    "request" "(Text, Text, Text, Map<Text, Text>) Reply ! HttpError" needs "network.http" => request,
    "attempt" "(Text, Text, Text, Map<Text, Text>, Map<Text, Text>, Duration) Reply ! HttpError"
        needs "network.http" => attempt,
};

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Longer than any request; it keeps the sums of times in range.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const REDIRECT_LIMIT: usize = 10;

/// A request as the program gave it.
#[derive(Default)]
struct Order<'a> {
    method: &'a str,
    url: &'a str,
    /// The position of `url` among the arguments.
    url_argument: usize,
    body: &'a str,
    headers: Vec<(String, String)>,
    credentials: Vec<(String, String)>,
    /// `attempt` has its own limit, and no status is a failure there.
    attempt: Option<Duration>,
}

pub fn pairs(map: &Entries) -> Vec<(String, String)> {
    map.iter().map(|(key, value)| (key.text().to_string(), value.text().to_string())).collect()
}

fn get(gate: Gate, url: &str) -> Answer<Value> {
    send(gate, Order { method: "GET", url, ..Order::default() })
}

fn get_with(gate: Gate, url: &str, headers: &Entries) -> Answer<Value> {
    send(gate, Order { method: "GET", url, headers: pairs(headers), ..Order::default() })
}

fn delete(gate: Gate, url: &str) -> Answer<Value> {
    send(gate, Order { method: "DELETE", url, ..Order::default() })
}

fn post(gate: Gate, url: &str, body: &str, headers: &Entries) -> Answer<Value> {
    send(gate, Order { method: "POST", url, body, headers: pairs(headers), ..Order::default() })
}

fn put(gate: Gate, url: &str, body: &str, headers: &Entries) -> Answer<Value> {
    send(gate, Order { method: "PUT", url, body, headers: pairs(headers), ..Order::default() })
}

fn post_json(mut gate: Gate, url: &str, value: Ref) -> Answer<Value> {
    let holds = gate.parameter(1);
    let body =
        &json::render(gate.machine, holds, value, json::Style::Compact(json::Naming::Exact))?;
    let headers = vec![("content-type".to_owned(), "application/json".to_owned())];
    send(gate, Order { method: "POST", url, body, headers, ..Order::default() })
}

fn request(gate: Gate, method: &str, url: &str, body: &str, headers: &Entries) -> Answer<Value> {
    let headers = pairs(headers);
    send(gate, Order { method, url, url_argument: 1, body, headers, ..Order::default() })
}

fn attempt(
    mut gate: Gate,
    method: &str,
    url: &str,
    body: &str,
    headers: &Entries,
    credentials: &Entries,
    limit: i64,
) -> Answer<Value> {
    // The answer is taken not to be computed from the credentials.
    gate.origins = [0, 1, 2, 3, 5].iter().fold(0, |all, index| all | gate.sent.of_argument(*index));
    let (headers, credentials) = (pairs(headers), pairs(credentials));
    let attempt = Some(clock::length(limit).min(LONGEST));
    send(gate, Order { method, url, url_argument: 1, body, headers, credentials, attempt })
}

fn send(mut gate: Gate, order: Order) -> Answer<Value> {
    let Order { method, url, url_argument, body, headers, credentials, attempt } = order;
    let (address, ordered) = (Address::parse(url), gate.origins);
    let host = address.as_ref().map(|address| address.host.clone());
    let touch = host.as_ref().map_or(Touch::of(Kinds::HTTP), |host| Touch::name(Kinds::HTTP, host));
    gate.pass(&[touch.named_by(Some(url_argument))], |gate| {
        let address = address.clone().map_err(|detail| failure(url, detail.into()))?;
        let request = Request {
            method: method.to_uppercase(),
            address,
            headers,
            credentials,
            body: body.into(),
        };
        let Response { status, headers, body } =
            follow(gate, url, request, attempt.unwrap_or(TIME_LIMIT), ordered)?;
        let text = Value::from(&*String::from_utf8_lossy(&body));
        if attempt.is_none() && !(200..300).contains(&status) {
            return Err(Fault::Failure(Value::variant(
                3,
                [url.into(), i64::from(status).into(), text],
            )));
        }
        let headers = Map::from_iter(headers).into();
        Ok(Value::record([i64::from(status).into(), headers, text, Bytes::from(body).into()]))
    })
}

/// Sends the request and those that it is redirected to. Each of them passes the gate, with
/// the origins that were `ordered`, and those of the credentials while it has any.
fn follow(
    gate: &mut Gate,
    url: &str,
    mut request: Request,
    limit: Duration,
    ordered: u64,
) -> Answer<Response> {
    let end = Instant::now() + limit;
    let connections = gate.machine.effects.connections.get_or_insert_default().clone();
    for hop in 0..=REDIRECT_LIMIT {
        if hop > 0 {
            let sent = if request.credentials.is_empty() { ordered } else { gate.sent.arguments };
            gate.admit(Touch::name(Kinds::HTTP, &request.address.host).named_by(None), sent)?;
        }
        let (connections, left) =
            (connections.clone(), end.saturating_duration_since(Instant::now()));
        let answer;
        (answer, request) =
            waits::blocking(gate.machine, move || (request.send(&connections, left), request))?;
        let response = answer.map_err(|it| failure(url, it))?;
        match request.redirected(&response).map_err(|it| failure(url, it))? {
            Some(next) => request = next,
            None => return Ok(response),
        }
    }
    Err(failure(url, "too many redirects".into()))
}

fn failure(url: &str, trouble: Trouble) -> Fault {
    Fault::Failure(match trouble {
        Trouble::Unreachable(detail) => Value::variant(0, [url.into(), detail.into()]),
        Trouble::Timeout => Value::variant(1, [url.into()]),
    })
}
