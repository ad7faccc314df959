//! The HTTP server's own thread. It reads requests side by side and writes the answers, so that
//! the run sees only whole requests, and no client holds up another.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, mpsc};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Request, StatusCode, service};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

const HEAD_LIMIT: usize = 64 << 10;
const HEADER_COUNT_LIMIT: usize = 1024;
const BODY_LIMIT: usize = 16 << 20;
/// How long a connection may stay without a request, and how long a body may take.
const PATIENCE: Duration = Duration::from_secs(120);
/// How long the last answers may take to leave when the server stops.
const FAREWELL: Duration = Duration::from_secs(1);
/// The system lowers this to its own maximum.
const BACKLOG: i32 = 4096;

pub const PLAIN: HeaderValue = HeaderValue::from_static("text/plain; charset=utf-8");

pub type Response = hyper::Response<Full<Bytes>>;

/// A request, and where its answer goes. Dropping it unanswered answers with 500.
pub struct Exchange {
    pub request: Request<Bytes>,
    pub reply: oneshot::Sender<Response>,
}

/// Serves until it is dropped.
pub struct Listener {
    exchanges: Option<mpsc::Receiver<Exchange>>,
    waker: Arc<Mutex<Waker>>,
    stop: Option<oneshot::Sender<Infallible>>,
    thread: Option<JoinHandle<()>>,
}

struct Inbox {
    exchanges: mpsc::Sender<Exchange>,
    arrival: Notify,
}

/// Wakes the run once for all the requests that were ready together, since this task has its turn
/// only after theirs. Waking it for each would spend a tenth of the time on switching threads.
async fn announce(inbox: Arc<Inbox>, waker: Arc<Mutex<Waker>>) {
    loop {
        inbox.arrival.notified().await;
        waker.lock().unwrap().wake_by_ref();
    }
}

pub fn bind(addresses: &[SocketAddr]) -> io::Result<TcpListener> {
    let socket = TcpListener::bind(addresses)?;
    rustix::net::listen(&socket, BACKLOG)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

impl Listener {
    pub fn start(socket: TcpListener) -> io::Result<Listener> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = runtime.block_on(async { tokio::net::TcpListener::from_std(socket) })?;
        let ((sender, exchanges), (stop, stopped)) = (mpsc::channel(), oneshot::channel());
        let waker = Arc::new(Mutex::new(Waker::noop().clone()));
        let inbox = Arc::new(Inbox { exchanges: sender, arrival: Notify::new() });
        runtime.spawn(announce(inbox.clone(), waker.clone()));
        let thread = thread::Builder::new().spawn(move || {
            runtime.block_on(async {
                let connections = Arc::new(GracefulShutdown::new());
                let accepting = tokio::spawn(accept(socket, inbox, connections.clone()));
                let _ = stopped.await;
                accepting.abort();
                let _ = accepting.await;
                let connections = Arc::into_inner(connections).expect("the other holder has ended");
                // A client that does not take its answer in time loses it.
                let _ = timeout(FAREWELL, connections.shutdown()).await;
            });
        })?;
        Ok(Listener { exchanges: Some(exchanges), waker, stop: Some(stop), thread: Some(thread) })
    }

    pub fn next(&self) -> Option<Exchange> {
        self.exchanges.as_ref()?.try_recv().ok()
    }

    /// From now on this waker is called when `next` has requests to give.
    pub fn wake(&self, waker: Waker) {
        *self.waker.lock().unwrap() = waker;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        (self.stop, self.exchanges) = (None, None);
        self.thread.take().map(JoinHandle::join);
    }
}

async fn accept(
    socket: tokio::net::TcpListener,
    inbox: Arc<Inbox>,
    connections: Arc<GracefulShutdown>,
) {
    let mut protocol = http1::Builder::new();
    protocol.timer(TokioTimer::new()).header_read_timeout(PATIENCE).half_close(true);
    protocol.max_buf_size(HEAD_LIMIT).max_headers(HEADER_COUNT_LIMIT).auto_date_header(false);
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            // The process is out of descriptors until some connection closes.
            sleep(Duration::from_millis(10)).await;
            continue;
        };
        // This fails only on a connection that is already gone.
        let _ = stream.set_nodelay(true);
        let inbox = inbox.clone();
        let service = service::service_fn(move |request| answer(request, inbox.clone()));
        tokio::spawn(connections.watch(protocol.serve_connection(TokioIo::new(stream), service)));
    }
}

async fn answer(request: Request<Incoming>, inbox: Arc<Inbox>) -> Result<Response, Infallible> {
    let (head, body) = request.into_parts();
    let request = match read(body).await {
        Ok(body) => Request::from_parts(head, body),
        Err(status) => return Ok(refusal(status)),
    };
    let (reply, replied) = oneshot::channel();
    if inbox.exchanges.send(Exchange { request, reply }).is_ok() {
        inbox.arrival.notify_one();
    }
    Ok(replied.await.unwrap_or_else(|_| refusal(StatusCode::INTERNAL_SERVER_ERROR)))
}

async fn read(body: Incoming) -> Result<Bytes, StatusCode> {
    if body.is_end_stream() {
        return Ok(Bytes::new());
    }
    if body.size_hint().lower() > BODY_LIMIT as u64 {
        return Err(StatusCode::PAYLOAD_TOO_LARGE);
    }
    match timeout(PATIENCE, Limited::new(body, BODY_LIMIT).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(StatusCode::PAYLOAD_TOO_LARGE),
        Ok(Err(_)) => Err(StatusCode::BAD_REQUEST),
        Err(_) => Err(StatusCode::REQUEST_TIMEOUT),
    }
}

fn refusal(status: StatusCode) -> Response {
    let mut response = Response::new(status.canonical_reason().unwrap_or_default().into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, PLAIN);
    response
}
