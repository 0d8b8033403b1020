//! A connection in the replication protocol, up to where it is let in.
//!
//! `tokio-postgres` does not speak that protocol. `pgwire-replication` does, but it cannot create a slot with its
//! snapshot, and has no channel binding. The messages and SCRAM come from `postgres-protocol`.

use std::io;
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::frontend;
use rustls::pki_types::ServerName;
use sha2::{Digest, Sha256, Sha384, Sha512};
use socket2::{SockRef, TcpKeepalive};
use tailrace_core::{Error, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;
use tokio_postgres::config::{self, Host, SslMode};
use tokio_postgres::{Client, Config};
use tokio_rustls::TlsConnector;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5912::{
    ECDSA_WITH_SHA_256, ECDSA_WITH_SHA_384, ECDSA_WITH_SHA_512, SHA_1_WITH_RSA_ENCRYPTION, SHA_256_WITH_RSA_ENCRYPTION,
    SHA_384_WITH_RSA_ENCRYPTION, SHA_512_WITH_RSA_ENCRYPTION,
};

use super::session::{READ_BYTES, Session, Socket, broken, lost};
use crate::fault::{Explain, failed_to};
use crate::server::{DEFAULT_PORT, LOGGING_IN, SETTINGS, Server};

impl Session {
    /// Logs in as the same user as `beside`, whose name the URL may leave to the system.
    pub async fn open(server: &Server, beside: &Client) -> Result<Self> {
        let user = beside.query_one("select session_user::text", &[]).await.trying(&connecting_to(server))?;
        Self::open_as(server, user.get(0)).await
    }

    pub async fn open_as(server: &Server, user: &str) -> Result<Self> {
        let opening = async {
            let mut session = log_in(server, user).await?;
            session.until_ready().await?;
            session.run(SETTINGS).await?;
            Ok(session)
        };
        let opened =
            timeout(LOGGING_IN, opening).await.unwrap_or_else(|_| Err(Error::unavailable("it does not answer")));
        opened.map_err(|error| failed_to(&connecting_to(server), error))
    }
}

fn connecting_to(server: &Server) -> String {
    format!("connect to {} for replication", server.address())
}

async fn log_in(server: &Server, user: &str) -> Result<Session> {
    let (config, (socket, certificate_hash)) = (&server.config, connect(server).await.map_err(lost)?);
    let mut session = Session::new(socket, user);
    let optional = [
        ("database", config.get_dbname()),
        ("options", config.get_options()),
        ("application_name", config.get_application_name()),
    ];
    let parameters = [("user", user), ("replication", "database"), ("client_encoding", "UTF8")].into_iter();
    let parameters = parameters.chain(optional.into_iter().filter_map(|(name, value)| Some((name, value?))));
    session.send(|out| frontend::startup_message(parameters, out)).await?;
    let certificate_hash = certificate_hash.filter(|_| config.get_channel_binding() != config::ChannelBinding::Disable);
    authenticate(&mut session, config, user, certificate_hash).await?;
    Ok(session)
}

/// With TLS, also the hash of the server's certificate, to which SCRAM binds the session.
async fn connect(server: &Server) -> io::Result<(Box<dyn Socket>, Option<Vec<u8>>)> {
    let config = &server.config;
    let port = config.get_ports().first().copied().unwrap_or(DEFAULT_PORT);
    let name = match config.get_hosts().first().ok_or(io::ErrorKind::InvalidInput)? {
        Host::Unix(folder) => {
            return Ok((Box::new(UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?), None));
        }
        Host::Tcp(name) => name,
    };
    let address = config.get_hostaddrs().first().map_or(name.clone(), ToString::to_string);
    let mut socket = TcpStream::connect((address, port)).await?;
    socket.set_nodelay(true)?;
    if config.get_keepalives() {
        let keepalive = TcpKeepalive::new().with_time(config.get_keepalives_idle());
        let keepalive = config.get_keepalives_interval().into_iter().fold(keepalive, TcpKeepalive::with_interval);
        let keepalive = config.get_keepalives_retries().into_iter().fold(keepalive, TcpKeepalive::with_retries);
        SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
    }
    if config.get_ssl_mode() == SslMode::Disable {
        return Ok((Box::new(socket), None));
    }
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request).await?;
    match (socket.read_u8().await?, config.get_ssl_mode()) {
        (b'S', _) => {
            let name = ServerName::try_from(name.clone()).map_err(io::Error::other)?;
            // TLS would ask the system for 4 KiB at a time.
            let socket = BufReader::with_capacity(READ_BYTES, socket);
            let socket = TlsConnector::from(Arc::new(server.tls.clone())).connect(name, socket).await?;
            let hash = socket.get_ref().1.peer_certificates().and_then(|chain| certificate_hash(chain.first()?));
            Ok((Box::new(socket), hash))
        }
        (_, SslMode::Prefer) => Ok((Box::new(socket), None)),
        _ => Err(io::Error::other("the server does not offer TLS")),
    }
}

/// By the hash function of its signature, as RFC 5929 says.
fn certificate_hash(certificate: &[u8]) -> Option<Vec<u8>> {
    match Certificate::from_der(certificate).ok()?.signature_algorithm.oid {
        SHA_1_WITH_RSA_ENCRYPTION | SHA_256_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_256 => {
            Some(Sha256::digest(certificate).to_vec())
        }
        SHA_384_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_384 => Some(Sha384::digest(certificate).to_vec()),
        SHA_512_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_512 => Some(Sha512::digest(certificate).to_vec()),
        _ => None,
    }
}

async fn authenticate(session: &mut Session, config: &Config, user: &str, mut hash: Option<Vec<u8>>) -> Result<()> {
    const OK: u32 = 0;
    const CLEAR_TEXT: u32 = 3;
    const MD5: u32 = 5;
    const SASL: u32 = 10;
    const SASL_CONTINUE: u32 = 11;
    const SASL_FINAL: u32 = 12;
    let password = || config.get_password().ok_or_else(|| Error::fatal("the server asks for a password"));
    let (mut scram, mut must_bind) = (None, config.get_channel_binding() == config::ChannelBinding::Require);
    loop {
        let (b'R', mut body) = session.inbox.receive().await? else { return Err(broken("a request to log in")) };
        let request = body.try_get_u32().map_err(|_| broken("a request to log in"))?;
        if request == SASL {
            let offers_binding = body.split(|byte| *byte == 0).any(|name| name == SCRAM_SHA_256_PLUS.as_bytes());
            let (mechanism, binding) = match hash.take() {
                Some(hash) if offers_binding => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
                Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
            };
            must_bind &= mechanism != SCRAM_SHA_256_PLUS;
            if !must_bind {
                let scram = scram.insert(ScramSha256::new(password()?, binding));
                session.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out)).await?;
                continue;
            }
        }
        match (request, scram.take()) {
            _ if must_bind => return Err(Error::fatal("the server does not offer channel binding")),
            (OK, None) => return Ok(()),
            (CLEAR_TEXT, None) => {
                let password = password()?;
                session.send(|out| frontend::password_message(password, out)).await?;
            }
            (MD5, None) => {
                let hashed = md5_hash(user.as_bytes(), password()?, body[..].try_into().map_err(|_| broken("a salt"))?);
                session.send(|out| frontend::password_message(hashed.as_bytes(), out)).await?;
            }
            (SASL_CONTINUE, Some(mut exchange)) => {
                exchange.update(&body)?;
                session.send(|out| frontend::sasl_response(exchange.message(), out)).await?;
                scram = Some(exchange);
            }
            (SASL_FINAL, Some(mut exchange)) => exchange.finish(&body)?,
            _ => return Err(Error::fatal("the server asks for a way of logging in that is not supported")),
        }
    }
}
