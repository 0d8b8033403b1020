//! TCP, UDP and syslog, and the sockets that HTTP shares with them.

mod address;
mod complaints;
pub mod dialer;
pub mod listener;
pub mod stream;
mod syslog;
mod tcp;
mod udp;

use tailrace_core::Registry;

use syslog::options::SyslogSink;

/// Adds its operators.
pub fn register(registry: Registry) -> Registry {
    registry
        .with::<tcp::TcpSource>()
        .with::<tcp::TcpSink>()
        .with::<udp::UdpSource>()
        .with::<udp::UdpSink>()
        .with::<SyslogSink>()
        .with::<syslog::read::Syslog>()
}
