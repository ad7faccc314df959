//! One HTTP exchange, and where a redirect leads. Redirects are followed by the caller, since
//! each one passes the gate.

use std::io::{self, Read};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Uri;
use hyper::header::{HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

const BODY_LIMIT: usize = 256 << 20;
const HEAD_LIMIT: usize = 256 << 10;
/// What a URL cannot hold as it is typed.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
/// The reason that minreq gives, with status 503, for an answer that is empty or not HTTP.
const NO_STATUS_LINE: &str = "Server did not provide a status line";

/// A parsed URL. The request is made from these parts, so the host that the grant checks is the
/// host that is called.
#[derive(Clone)]
pub struct Address {
    scheme: String,
    /// In lower case.
    pub host: String,
    port: Option<u16>,
    user: Option<String>,
    /// The path and the query.
    target: String,
}

impl Address {
    pub fn parse(url: &str) -> Result<Address, String> {
        let encoded = utf8_percent_encode(url, UNSAFE).to_string();
        let uri: Uri = encoded.parse().map_err(|error| format!("the URL is not valid: {error}"))?;
        let scheme = uri.scheme_str().unwrap_or_default().to_ascii_lowercase();
        let ("http" | "https", Some(authority)) = (&*scheme, uri.authority()) else {
            return Err("the URL must start with http:// or https:// and a host".into());
        };
        let (user, server) = authority.as_str().rsplit_once('@').unzip();
        let server = server.unwrap_or(authority.as_str());
        let (host, port) = server.split_once(':').unwrap_or((server, ""));
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        if host.is_empty() || !host.bytes().all(is_plain) {
            return Err("the host must be a name in ASCII or an IPv4 address".into());
        }
        let port = Some(port).filter(|port| !port.is_empty()).map(str::parse).transpose();
        let query = uri.query().map_or(String::new(), |query| format!("?{query}"));
        Ok(Address {
            scheme,
            host: host.to_ascii_lowercase(),
            port: port.map_err(|_| "the port must be a number up to 65535")?,
            user: user.map(str::to_owned),
            target: format!("{}{query}", uri.path()),
        })
    }

    fn origin(&self) -> String {
        let port = self.port.map_or(String::new(), |port| format!(":{port}"));
        format!("{}://{}{port}", self.scheme, self.host)
    }

    /// Resolves a `location` header, by section 5.2 of RFC 3986.
    fn join(&self, reference: &str) -> Result<Address, String> {
        let (origin, path) = (self.origin(), self.target.split('?').next().unwrap_or_default());
        let has_scheme = reference.split(['/', '?', '#']).next().is_some_and(|it| it.contains(':'));
        let mut next = Address::parse(&match reference.as_bytes() {
            _ if has_scheme => reference.to_owned(),
            [b'/', b'/', ..] => format!("{}:{reference}", self.scheme),
            [b'/', ..] => format!("{origin}{reference}"),
            [b'?', ..] => format!("{origin}{path}{reference}"),
            [] | [b'#', ..] => format!("{origin}{}", self.target),
            _ => format!("{origin}{}/{reference}", path.rsplit_once('/').unwrap_or_default().0),
        })?;
        next.target = without_dots(&next.target);
        if next.origin() == origin && next.user.is_none() {
            next.user = self.user.clone();
        }
        Ok(next)
    }
}

fn without_dots(target: &str) -> String {
    let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
    let mut kept = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => _ = kept.pop(),
            _ => kept.push(segment),
        }
    }
    kept.extend((path.ends_with("/.") || path.ends_with("/..")).then_some(""));
    format!("/{}{query}", kept.join("/"))
}

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub address: Address,
    pub headers: Vec<(String, String)>,
    /// Headers that no redirect takes to another host.
    pub credentials: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub struct Response {
    pub status: u16,
    /// In order of arrival, the names in lower case, and repeated ones joined.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub enum Trouble {
    Timeout,
    Unreachable(String),
}

impl<T: Into<String>> From<T> for Trouble {
    fn from(detail: T) -> Trouble {
        Trouble::Unreachable(detail.into())
    }
}

fn trouble(error: impl Into<minreq::Error>) -> Trouble {
    match error.into() {
        minreq::Error::IoError(error) if error.kind() == io::ErrorKind::TimedOut => {
            Trouble::Timeout
        }
        error => error.to_string().into(),
    }
}

impl Request {
    /// Blocks for at most the limit, rounded up to whole seconds.
    pub fn send(self, limit: Duration) -> Result<Response, Trouble> {
        let is_head = self.method == "HEAD";
        let mut answer = self.prepare(limit)?.send_lazy().map_err(trouble)?;
        if answer.reason_phrase == NO_STATUS_LINE || answer.status_code < 200 {
            return Err("the server did not give a final HTTP answer".into());
        }
        let headers = joined(std::mem::take(&mut answer.headers));
        let mut response = Response { status: answer.status_code, headers, body: Vec::new() };
        if is_head || matches!(response.status, 204 | 304) {
            return Ok(response);
        }
        let length = response.header("content-length").and_then(|it| it.parse::<usize>().ok());
        let promised =
            length.filter(|_| response.header("transfer-encoding").is_none()).unwrap_or(0);
        if promised <= BODY_LIMIT {
            answer.take(BODY_LIMIT as u64 + 1).read_to_end(&mut response.body).map_err(trouble)?;
        }
        if promised.max(response.body.len()) > BODY_LIMIT {
            return Err("the body is larger than 256 MiB".into());
        }
        if response.body.len() < promised {
            return Err("the connection closed before the whole body had arrived".into());
        }
        Ok(response)
    }

    /// minreq writes what it is given, so all of it is checked here.
    fn prepare(self, limit: Duration) -> Result<minreq::Request, Trouble> {
        let Request { method, address, mut headers, credentials, body } = self;
        hyper::Method::from_bytes(method.as_bytes()).map_err(|_| "the method is not valid")?;
        headers.extend(credentials);
        for (name, value) in &headers {
            if HeaderName::try_from(name).is_err() || HeaderValue::try_from(value).is_err() {
                return Err(
                    "a header has a line break or another character that HTTP forbids".into()
                );
            }
            if is_among(name, &["host"]) {
                return Err("the `host` header is set by the URL".into());
            }
        }
        headers.retain(|(name, _)| !is_among(name, &["content-length", "transfer-encoding"]));
        let basic = address.user.as_ref().map(|user| {
            let user = if user.contains(':') { user.clone() } else { format!("{user}:") };
            format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&user))))
        });
        let defaults = [
            ("user-agent", Some(concat!("renyi/", env!("CARGO_PKG_VERSION")))),
            ("accept", Some("*/*")),
            ("connection", Some("close")),
            ("authorization", basic.as_deref()),
        ];
        for (name, value) in defaults {
            if !headers.iter().any(|(given, _)| is_among(given, &[name])) {
                headers.extend(value.map(|value| (name.to_owned(), value.to_owned())));
            }
        }
        let has_body = !body.is_empty() || is_among(&method, &["POST", "PUT", "PATCH"]);
        let url = address.origin() + &address.target;
        let request = minreq::Request::new(minreq::Method::Custom(method), url)
            .with_headers(headers)
            .with_follow_redirects(false)
            .with_max_headers_size(HEAD_LIMIT)
            .with_timeout(limit.as_secs() + 1);
        Ok(if has_body { request.with_body(body) } else { request })
    }

    /// The request that the response redirects to, if it does.
    pub fn redirected(mut self, response: &Response) -> Result<Option<Request>, Trouble> {
        let (301..=303 | 307 | 308, Some(location)) =
            (response.status, response.header("location"))
        else {
            return Ok(None);
        };
        let next = self.address.join(location)?;
        let is_upgrade = next.scheme == "https" && (next.port, self.address.port) == (None, None);
        if next.origin() != self.address.origin() && !(is_upgrade && next.host == self.address.host)
        {
            let private = ["authorization", "cookie", "proxy-authorization"];
            self.headers.retain(|(name, _)| !is_among(name, &private));
            self.credentials.clear();
        }
        let becomes_get = match response.status {
            303 => self.method != "HEAD",
            status => status < 303 && self.method == "POST",
        };
        if becomes_get {
            (self.method, self.body) = ("GET".to_owned(), Vec::new());
        }
        Ok(Some(Request { address: next, ..self }))
    }
}

impl Response {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| &**value)
    }
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

fn joined(headers: Vec<(String, String)>) -> Vec<(String, String)> {
    let mut result: Vec<(String, String)> = Vec::new();
    let mut positions = std::collections::HashMap::new();
    for (name, value) in headers {
        let position = *positions.entry(name.clone()).or_insert(result.len());
        match result.get_mut(position) {
            Some((_, known)) => known.extend([", ", value.trim()]),
            None => result.push((name, value.trim().to_owned())),
        }
    }
    result
}
