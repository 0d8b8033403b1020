//! TCP, UDP and syslog.
