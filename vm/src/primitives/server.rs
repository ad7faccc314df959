//! `std.server`. Each request is a task, so a handler that waits lets the next one start.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::rc::Rc;
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::Duration;

use hyper::StatusCode;
use hyper::body::Bytes;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderName, HeaderValue, TRANSFER_ENCODING};
use percent_encoding::percent_decode_str;

use super::{Answer, Fault, Group};
use crate::bytecode::FunctionId;
use crate::effects::capability::{Kinds, Touch};
use crate::effects::outside::listener::{self, Exchange, Listener, PLAIN, Response};
use crate::effects::{Gate, streams, tasks, waits};
use crate::machine::{Machine, Origins, Outcome, Stop};
use crate::value::{Crash, Map, Ref, Value};

pub static GROUP: Group = primitives! {
    "std.server.";
    layout "Request" is "(Text, Text, Map<Text, Text>, Map<Text, Text>, Text)";
    layout "Response" is "(Integer, Map<Text, Text>, Text)";
    layout "StartError" is "PortInUse(Integer) | PermissionDenied(Integer) | OverBudget(Integer)";
    "serve" "(Integer, fn(Request) Response) ! StartError" needs "network.socket" => serve,
};

const LOOPBACK: &str = "127.0.0.1";
const RETIREMENT_POLL: Duration = Duration::from_millis(100);

/// What a retired run leaves to the next one, with its host and port.
static HANDED_OVER: Mutex<Option<((String, u16), Listener)>> = Mutex::new(None);

struct Service {
    handler: FunctionId,
    host: String,
    /// The origins of what clients send.
    origins: u64,
}

fn serve(mut gate: Gate, port: i64, handler: Ref) -> Answer<Value> {
    let grant = &gate.machine.effects.tasks.current.grant;
    // A scope on all of `network` more likely names a host to call, so it comes last.
    let hosts = || grant.hosts(Kinds::SOCKET).chain([LOOPBACK]).chain(grant.hosts(Kinds::NETWORK));
    let host = hosts().find(|host| grant.allows(&Touch::name(Kinds::SOCKET, host)));
    let host = host.unwrap_or(LOOPBACK).to_owned();
    let touch = Touch::name(Kinds::SOCKET, &host);
    let origins = gate.machine.effects.grant.origins(&[touch]);
    let service =
        Rc::new(Service { handler: handler.variant() as FunctionId, host: host.clone(), origins });
    gate.pass(&[touch], |gate| -> Answer<Value> {
        let number = u16::try_from(port).map_err(|_| Crash("a port is at most 65535"))?;
        let address = (host.clone(), number);
        let handed_over = HANDED_OVER.lock().unwrap().take().filter(|(known, _)| *known == address);
        let listener = match handed_over {
            Some((_, listener)) => Ok(listener),
            None => bind(&host, number).and_then(Listener::start),
        };
        let listener = listener.map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => Fault::Failure(Value::variant(0, [port.into()])),
            ErrorKind::PermissionDenied => Fault::Failure(Value::variant(1, [port.into()])),
            _ => gate.crash(format!("the server cannot listen on {host}:{port}: {error}")).into(),
        })?;
        answer_all(gate.machine, &listener, &service)?;
        *HANDED_OVER.lock().unwrap() = Some((address, listener));
        Err(gate.machine.stop(Stop::Exit(0)).into())
    })
}

fn bind(host: &str, port: u16) -> io::Result<TcpListener> {
    let mut addresses: Vec<SocketAddr> = (host, port).to_socket_addrs()?.collect();
    // `localhost` has an address of each family, and more clients try IPv4.
    addresses.sort_by_key(SocketAddr::is_ipv6);
    listener::bind(&addresses)
}

/// Returns only when the run is to retire.
fn answer_all(machine: &mut Machine, listener: &Listener, service: &Rc<Service>) -> Outcome<()> {
    listener.wake(waits::waker(machine));
    let retire = machine.effects.retire.clone();
    tasks::Group::scope(machine, |machine, group| {
        loop {
            group.resume_ready(machine)?;
            let is_retiring = retire.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed));
            match (!is_retiring && group.has_room(machine)).then(|| listener.next()).flatten() {
                Some(exchange) => {
                    let service = service.clone();
                    group.start(machine, move |machine| service.answer(machine, exchange))?;
                }
                None if is_retiring && group.is_empty() => return Ok(()),
                None if retire.is_some() => {
                    group.advance(machine, waits::after(RETIREMENT_POLL))?
                }
                None => group.advance(machine, waits::Until::Woken)?,
            }
        }
    })
}

impl Service {
    fn answer(&self, machine: &mut Machine, Exchange { request, reply }: Exchange) -> Outcome<()> {
        let argument = request_value(&request);
        machine.origins = Origins::passing(self.origins);
        let answer = machine.call_back(self.handler, [argument.view()])?;
        let touch = Touch::name(Kinds::SOCKET, &self.host);
        let response = match machine.effects.grant.objector(machine.origins.result, &touch) {
            Some(_) => Err("holds a guarded value"),
            None => response(answer.view()),
        };
        match response {
            // The client may have left.
            Ok(response) => _ = reply.send(response),
            Err(fault) => streams::write_error(
                machine,
                &format!("renyi: sent 500 for an answer that {fault}"),
            )?,
        }
        Ok(())
    }
}

fn request_value(request: &hyper::Request<Bytes>) -> Value {
    let lossy = |bytes| Value::from(&*String::from_utf8_lossy(bytes));
    let unescaped = |text: &str| Value::from(&*percent_decode_str(text).decode_utf8_lossy());
    let query = request.uri().query().unwrap_or_default().replace('+', " ");
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    let query = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let headers =
        request.headers().iter().map(|(name, value)| (name.as_str(), lossy(value.as_bytes())));
    Value::record([
        request.method().as_str().into(),
        unescaped(request.uri().path()),
        query.map(|(name, value)| (unescaped(name), unescaped(value))).collect::<Map>().into(),
        headers.collect::<Map>().into(),
        lossy(request.body()),
    ])
}

/// The error says what is wrong with the answer, without quoting it.
fn response(answer: Ref) -> Result<Response, &'static str> {
    let status = u16::try_from(answer.field(0).integer().saturated()).ok().filter(|it| *it >= 200);
    let body = answer.field(2).text();
    let mut response = Response::new(Bytes::copy_from_slice(body.as_bytes()).into());
    *response.status_mut() = status
        .and_then(|it| StatusCode::from_u16(it).ok())
        .ok_or("has a status outside 200 to 999")?;
    let headers = response.headers_mut();
    for (name, value) in answer.field(1).entries().iter() {
        let name = HeaderName::from_bytes(name.text().as_bytes())
            .map_err(|_| "has an invalid header name")?;
        let value = HeaderValue::from_bytes(value.text().as_bytes())
            .map_err(|_| "has a line break or another control character in a header")?;
        if name != CONTENT_LENGTH && name != TRANSFER_ENCODING {
            headers.try_append(name, value).map_err(|_| "has too many headers")?;
        }
    }
    if !body.is_empty() && !headers.contains_key(CONTENT_TYPE) {
        headers.try_insert(CONTENT_TYPE, PLAIN).map_err(|_| "has too many headers")?;
    }
    Ok(response)
}
