//! `--http`: metrics, health and the live page.
//!
//! It only reads what the engine keeps anyway, so a request can never hold a record up. Once a second it takes a
//! `sample` of the counts, from which come the rates and the bottleneck.

mod access;
mod database;
mod health;
mod lag;
mod links;
mod prometheus;
mod routes;
mod sample;
mod server;
mod totals;
mod view;
mod viewer;
mod watched;

use std::net::SocketAddr;
use std::sync::Arc;

use chrono::Utc;
use tailrace_engine::{Graph, Status};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::access::Access;
pub(crate) use self::server::addresses;
use crate::cli::Console;
use watched::Watched;

/// The server, which ends when this is dropped.
pub(crate) struct Watch {
    pub address: SocketAddr,
    watched: Arc<Watched>,
    _tasks: JoinSet<()>,
}

impl Watch {
    /// Listens on the first of `addresses` that it can. `status` is to follow the run.
    pub async fn start(
        addresses: &[SocketAddr],
        status: Status,
        stop: CancellationToken,
        console: Console,
    ) -> std::io::Result<Self> {
        let listener = TcpListener::bind(addresses).await?;
        let (address, run) = (listener.local_addr()?, Default::default());
        // A token that is not UTF-8 must not count as none.
        let token = std::env::var_os(access::TOKEN_VARIABLE).map(|token| token.to_string_lossy().into_owned());
        let access = Access::new(address, token);
        let watched = Arc::new(Watched { status, run, started: Utc::now(), stop, access, console });
        let mut tasks = JoinSet::new();
        tasks.spawn(server::serve(listener, routes::all(watched.clone())));
        tasks.spawn(watched.clone().keep_sampling());
        Ok(Self { address, watched, _tasks: tasks })
    }

    /// Shows the graph from now on. If it is a new plan of the same run, the charts and the counts go on.
    pub fn show(&self, graph: &Graph, workers: usize) {
        self.watched.show(graph, workers);
    }
}
