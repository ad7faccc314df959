//! The connections of one run's HTTP requests. They hold no authority: the gate has passed a
//! request before it comes here, and each request brings its own time limit.

use std::cell::Cell;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ureq::config::Config;
use ureq::http::{Request, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport, time,
};
use ureq::{Agent, AsSendBody, Body, Error};

const IDLE_LIMIT: usize = 64;

thread_local! {
    /// Whether the request on this thread has opened a connection, which ureq does not tell.
    static HAS_CONNECTED: Cell<bool> = const { Cell::new(false) };
}

/// A clone shares the idle connections.
#[derive(Clone)]
pub struct Connections(Agent);

impl Default for Connections {
    fn default() -> Connections {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider);
        let config = Config::builder()
            .tls_config(tls.build())
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .allow_non_standard_methods(true)
            .user_agent(concat!("renyi/", env!("CARGO_PKG_VERSION")))
            .max_idle_connections(IDLE_LIMIT)
            .max_idle_connections_per_host(IDLE_LIMIT);
        Connections(Agent::with_parts(config.build(), Opener::default(), Deferred))
    }
}

impl Connections {
    /// Gives the head of the answer. The limit covers the reading of its body too.
    ///
    /// A server may close an idle connection just as a request sets out on it. A request that is
    /// safe to repeat is then sent on a new one (RFC 9112, section 9.3.1), and any other never
    /// takes an idle one.
    pub fn exchange<B: AsSendBody + Clone>(
        &self,
        request: Request<B>,
        limit: Duration,
    ) -> Result<Response<Body>, Error> {
        let end = Instant::now() + limit;
        let configure = |request| {
            let left = end.saturating_duration_since(Instant::now());
            self.0.configure_request(request).timeout_global(Some(left))
        };
        if request.method().is_idempotent() {
            HAS_CONNECTED.set(false);
            match self.0.run(configure(request.clone()).build()) {
                Err(error) if is_closed(&error) && !HAS_CONNECTED.get() => {}
                outcome => return outcome,
            }
        }
        self.0.run(configure(request).max_idle_age(Duration::ZERO).build())
    }
}

pub fn is_closed(error: &Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    let Error::Io(error) = error else { return false };
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
}

/// Leaves the name to [`Opener`]. ureq would look it up, on a thread, for every request.
#[derive(Debug)]
struct Deferred;

impl Resolver for Deferred {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        Ok(self.empty())
    }
}

#[derive(Debug, Default)]
struct Opener(DefaultConnector);

impl Connector for Opener {
    type Out = Box<dyn Transport>;

    fn connect(&self, to: &ConnectionDetails, _: Option<()>) -> Result<Option<Self::Out>, Error> {
        HAS_CONNECTED.set(true);
        let mut lookup = to.timeout;
        if to.uri.host().is_some_and(|host| host.parse::<std::net::Ipv4Addr>().is_ok()) {
            // Nothing to wait for, and a limit would cost a thread.
            lookup.after = time::Duration::NotHappening;
        }
        let resolved = ConnectionDetails {
            addrs: DefaultResolver::default().resolve(to.uri, to.config, lookup)?,
            current_time: to.current_time.clone(),
            run_connector: to.run_connector.clone(),
            register_shutdown: to.register_shutdown.clone(),
            ..*to
        };
        self.0.connect(&resolved, None)
    }
}
