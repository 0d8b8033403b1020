//! TCP, UDP and syslog, and the sockets that HTTP shares with them.

mod address;
mod complaints;
pub(crate) mod dialer;
pub(crate) mod listener;
pub(crate) mod stream;
mod syslog;
mod tcp;
mod udp;

use tailrace_core::Registry;

pub(crate) fn register(registry: Registry) -> Registry {
    registry
        .with::<tcp::TcpSource>()
        .with::<tcp::TcpSink>()
        .with::<udp::UdpSource>()
        .with::<udp::UdpSink>()
        .with::<syslog::SyslogSink>()
}
