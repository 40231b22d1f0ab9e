//! A small HTTP/1 server: one request per connection, within fixed limits.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::{JoinHandle, spawn_local};

use super::Admin;
use crate::listener::{ACCEPT_BACKOFF, Sockets};

/// One more connection closes the oldest, so that idle connections cannot lock a liveness probe
/// out.
pub(super) const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_SIZE: usize = 16 * 1024;
/// From the accept to the last byte of the response.
const MAX_CONNECTION_TIME: Duration = Duration::from_secs(10);

pub(super) async fn serve(sockets: Sockets, admin: Admin) {
    let (admin, mut open) = (Rc::new(admin), VecDeque::<JoinHandle<()>>::new());
    loop {
        match accept(&sockets).await {
            Ok((socket, peer)) => {
                open.retain(|connection| !connection.is_finished());
                open.push_back(spawn_local(serve_connection(socket, peer, Rc::clone(&admin))));
                if open.len() > MAX_CONNECTIONS {
                    open.pop_front().inspect(|oldest| oldest.abort());
                }
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection on metrics-port");
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            }
        }
        // The new connection is read, and the oldest is closed, before the next is accepted.
        tokio::task::yield_now().await;
    }
}

async fn accept(sockets: &Sockets) -> io::Result<(TcpStream, IpAddr)> {
    let incoming = sockets.accept().await?;
    let peer = incoming.peer.ok_or(io::ErrorKind::NotConnected)?;
    incoming.socket.set_nonblocking(true)?;
    Ok((TcpStream::from_std(incoming.socket.into())?, peer.ip()))
}

async fn serve_connection(socket: TcpStream, peer: IpAddr, admin: Rc<Admin>) {
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST_SIZE)
        .serve_connection(
            TokioIo::new(socket),
            service_fn(|request| respond(request, peer, &admin)),
        );
    match tokio::time::timeout(MAX_CONNECTION_TIME, connection).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::debug!(%peer, %error, "an HTTP request failed"),
        Err(_) => tracing::debug!(%peer, "an HTTP request took too long"),
    }
}

async fn respond(
    request: Request<Incoming>,
    peer: IpAddr,
    admin: &Admin,
) -> Result<Response<String>, Infallible> {
    let (status, text) = match *request.method() {
        Method::GET | Method::HEAD => admin.get(request.uri().path(), peer).await,
        _ => (StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD are served\n".into()),
    };
    let mut response = Response::new(text);
    *response.status_mut() = status;
    let headers = response.headers_mut();
    // The version is that of Prometheus's text format. To other clients the body is plain text.
    let plain_text = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    headers.insert(CONTENT_TYPE, plain_text);
    headers.insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    Ok(response)
}
