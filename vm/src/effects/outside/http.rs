//! One HTTP exchange, and where a redirect leads. Redirects are followed by the caller, since
//! each one passes the gate.

use std::net::Ipv6Addr;
use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use ureq::Error;
use ureq::http::{self, HeaderMap, Uri};

use super::connections::{Connections, is_closed};

const BODY_LIMIT: u64 = 256 << 20;
/// What a URL cannot hold as it is typed.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// A parsed URL. The request is made from these parts, so the host that the grant checks is the
/// host that is called.
#[derive(Clone)]
pub struct Address {
    scheme: String,
    /// In lower case; an IPv6 address in its shortest form, without brackets.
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
        let (host, port) =
            host_and_port(server).ok_or("the host must be an address, or a name in ASCII")?;
        let port = Some(port).filter(|port| !port.is_empty()).map(str::parse).transpose();
        let query = uri.query().map_or(String::new(), |query| format!("?{query}"));
        Ok(Address {
            scheme,
            host,
            port: port.map_err(|_| "the port must be a number up to 65535")?,
            user: user.map(str::to_owned),
            target: format!("{}{query}", uri.path()),
        })
    }

    fn server(&self) -> String {
        let (host, port) = (&self.host, self.port.map_or(String::new(), |port| format!(":{port}")));
        if host.contains(':') { format!("[{host}]{port}") } else { format!("{host}{port}") }
    }

    fn origin(&self) -> String {
        format!("{}://{}", self.scheme, self.server())
    }

    fn url(&self) -> String {
        let user = self.user.as_ref().map_or(String::new(), |user| format!("{user}@"));
        format!("{}://{user}{}{}", self.scheme, self.server(), self.target)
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

fn host_and_port(server: &str) -> Option<(String, &str)> {
    if let Some(bracketed) = server.strip_prefix('[') {
        let (host, rest) = bracketed.split_once(']')?;
        let port = if rest.is_empty() { rest } else { rest.strip_prefix(':')? };
        return Some((host.parse::<Ipv6Addr>().ok()?.to_string(), port));
    }
    let (host, port) = server.split_once(':').unwrap_or((server, ""));
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    (!host.is_empty() && host.bytes().all(is_plain)).then(|| (host.to_ascii_lowercase(), port))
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

fn trouble(error: Error) -> Trouble {
    match error {
        Error::Timeout(_) => Trouble::Timeout,
        Error::BodyExceedsLimit(_) => "the body is larger than 256 MiB".into(),
        Error::LargeResponseHeader(..) => "the head of the answer is larger than 64 KiB".into(),
        error if is_closed(&error) || matches!(error, Error::BodyStalled) => {
            "the connection closed before the whole answer had arrived".into()
        }
        Error::Io(error) => error.to_string().into(),
        Error::Protocol(error) => format!("the exchange is not valid HTTP: {error}").into(),
        error => error.to_string().into(),
    }
}

impl Request {
    /// Blocks for at most the limit.
    pub fn send(&self, connections: &Connections, limit: Duration) -> Result<Response, Trouble> {
        let head = self.head()?;
        let answer = if !self.body.is_empty() || is_among(&self.method, &["POST", "PUT", "PATCH"]) {
            connections.exchange(head.map(|()| &self.body), limit)
        } else {
            connections.exchange(head, limit)
        };
        let (head, body) = answer.map_err(trouble)?.into_parts();
        if body.content_length().is_some_and(|length| length > BODY_LIMIT) {
            return Err(trouble(Error::BodyExceedsLimit(BODY_LIMIT)));
        }
        let body = body.into_with_config().limit(BODY_LIMIT).read_to_vec().map_err(trouble)?;
        Ok(Response { status: head.status.as_u16(), headers: joined(&head.headers), body })
    }

    fn head(&self) -> Result<http::Request<()>, &'static str> {
        let mut head = http::Request::builder().method(&*self.method).uri(self.address.url());
        for (name, value) in self.headers.iter().chain(&self.credentials) {
            if is_among(name, &["host"]) {
                return Err("the `host` header is set by the URL");
            }
            if !is_among(name, &["content-length", "transfer-encoding"]) {
                head = head.header(name, value.as_bytes());
            }
        }
        head.body(()).map_err(|error| match error {
            _ if error.is::<http::method::InvalidMethod>() => "the method is not valid",
            _ if error.is::<http::uri::InvalidUri>() => "the URL is not valid",
            _ => "a header has a line break or another character that HTTP forbids",
        })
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

fn joined(headers: &HeaderMap) -> Vec<(String, String)> {
    let join = |name| {
        let values = headers.get_all(name).into_iter().map(http::HeaderValue::as_bytes);
        String::from_utf8_lossy(&Vec::from_iter(values).join(&b", "[..])).into_owned()
    };
    headers.keys().map(|name| (name.to_string(), join(name))).collect()
}
