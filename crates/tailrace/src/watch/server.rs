//! The socket. Its clients share the pipeline's file descriptors, so they are few, and none may linger.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;

const CONNECTIONS: usize = 64;
/// How long a client has to send its request, and to be done altogether.
const ASKING: Duration = Duration::from_secs(5);
const ANSWERING: Duration = Duration::from_secs(30);

/// What the argument of `--http` stands for.
pub(crate) fn addresses(argument: &str) -> Result<Vec<SocketAddr>, String> {
    match argument.parse::<u16>() {
        Ok(port) => Ok(vec![(Ipv4Addr::LOCALHOST, port).into()]),
        Err(_) => argument.to_socket_addrs().map(Vec::from_iter).map_err(|_| {
            format!(
                "`{argument}` is no address; write a port, such as 9464, or one with its host, such as 0.0.0.0:9464"
            )
        }),
    }
}

pub(super) async fn serve(mut listener: TcpListener, routes: Router) {
    let (mut connections, mut http) = (JoinSet::new(), http1::Builder::new());
    http.timer(TokioTimer::new()).header_read_timeout(ASKING).keep_alive(false);
    loop {
        tokio::select! {
            (stream, _) = Listener::accept(&mut listener), if connections.len() < CONNECTIONS => {
                let service = TowerToHyperService::new(routes.clone());
                connections.spawn(timeout(ANSWERING, http.serve_connection(TokioIo::new(stream), service)));
            }
            Some(_) = connections.join_next() => {}
        }
    }
}
