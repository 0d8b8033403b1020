//! A port of 127.0.0.1 that stays a test's own while nobody serves it, so that a pipeline which keeps trying it never
//! reaches a stranger.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use socket2::{Domain, Socket, Type};

/// A TCP port that refuses connections until the test, or a pipeline, listens on it. It displays as `HOST:PORT`.
pub struct Port {
    address: SocketAddr,
    /// It never listens, so a listener that reuses addresses can share the port with it.
    _holder: Socket,
}

impl Port {
    /// Takes a free one.
    pub fn reserve() -> Self {
        let holder = Socket::new(Domain::IPV4, Type::STREAM, None).expect("a socket");
        holder.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).expect("a free port");
        holder.set_reuse_address(true).expect("an open socket");
        Self { address: holder.local_addr().expect("it is bound").as_socket().expect("it is IPv4"), _holder: holder }
    }

    /// A listener that does not block.
    #[track_caller]
    pub fn listen(&self) -> TcpListener {
        let mut listener = None;
        // A child that another thread is starting holds the last listener until its program is loaded.
        crate::eventually("the port is free", || {
            listener = TcpListener::bind(self.address).ok();
            listener.is_some()
        });
        listener.inspect(|listener| listener.set_nonblocking(true).expect("an open socket")).expect("it is bound")
    }

    /// Connects to whoever listens, and sends each write at once.
    #[track_caller]
    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address).expect("somebody listens");
        stream.set_nodelay(true).and(stream.set_read_timeout(Some(crate::PATIENCE))).expect("an open socket");
        stream
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

/// Ends a connection as the crash of its process may: by a reset.
pub fn reset(stream: TcpStream) {
    Socket::from(stream).set_linger(Some(std::time::Duration::ZERO)).expect("an open socket");
}
