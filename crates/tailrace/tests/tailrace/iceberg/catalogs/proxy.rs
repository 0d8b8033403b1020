//! A server in front of a real one, which a test makes refuse, alter or lose what passes.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};
use tailrace_core::tls::rustls;
use tailrace_core::tls::rustls::pki_types::pem::PemObject;
use tailrace_core::tls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tailrace_servers::s3::Place;

/// A request or a reply. Its headers' names are in lower case.
#[derive(Clone, Default)]
pub struct Message {
    /// Such as `GET /v1/config HTTP/1.1`.
    line: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

/// Serves on a port of its own, and gives its URL. Where `answer` gives `None`, the connection ends with no reply.
pub fn serve(answer: impl Fn(Message) -> Option<Message> + Send + Sync + 'static) -> String {
    format!("http://{}", listen(move |stream| exchange(stream, &answer)))
}

/// As `serve`, with `server.pem` and `server.key` of a folder.
pub fn serve_tls(folder: &Path, answer: impl Fn(Message) -> Option<Message> + Send + Sync + 'static) -> String {
    let chain = vec![CertificateDer::from_pem_file(folder.join("server.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(folder.join("server.key")).unwrap();
    #[allow(deprecated, reason = "it is the provider that tailrace is built with")]
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(chain, key).unwrap());
    let address = listen(move |stream| {
        exchange(rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), stream), &answer)
    });
    format!("https://{address}")
}

pub fn listen(handle: impl Fn(std::net::TcpStream) -> io::Result<()> + Send + Sync + 'static) -> std::net::SocketAddr {
    let (listener, handle) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(handle));
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for (stream, handle) in listener.incoming().flatten().zip(std::iter::repeat(handle)) {
            std::thread::spawn(move || handle(stream));
        }
    });
    address
}

fn exchange(stream: impl Read + Write, answer: &impl Fn(Message) -> Option<Message>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut request = Message::head(&mut stream)?;
    request.body = vec![0; request.header("content-length").parse().unwrap_or(0)];
    stream.read_exact(&mut request.body)?;
    let is_head = request.method() == "HEAD";
    let Some(mut reply) = answer(request) else { return Ok(()) };
    if !is_head {
        reply.headers.insert("content-length".into(), reply.body.len().to_string());
    }
    reply.headers.insert("connection".into(), "close".into());
    reply.headers.remove("transfer-encoding");
    let headers = String::from_iter(reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    let body = if is_head { &[] } else { &reply.body[..] };
    stream.get_mut().write_all(&[format!("{}\r\n{headers}\r\n", reply.line).as_bytes(), body].concat())?;
    stream.get_mut().flush()
}

impl Message {
    fn head(input: &mut impl BufRead) -> io::Result<Self> {
        let mut lines = input.lines();
        let mut message = Self { line: lines.next().ok_or(io::ErrorKind::UnexpectedEof)??, ..Self::default() };
        while let Some((name, value)) = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??.split_once(':') {
            message.headers.insert(name.to_lowercase(), value.trim().to_owned());
        }
        Ok(message)
    }

    pub fn reply(status: u16, body: impl ToString) -> Self {
        Self { line: format!("HTTP/1.1 {status} Answer"), body: body.to_string().into(), ..Self::default() }
    }

    /// An error as a REST catalog words it.
    pub fn error(status: u16, kind: &str, message: &str) -> Self {
        Self::reply(status, json!({"error": {"message": message, "type": kind, "code": status}}))
    }

    pub fn method(&self) -> &str {
        self.line.split(' ').next().unwrap()
    }

    /// A request's path and query.
    pub fn target(&self) -> &str {
        self.line.split(' ').nth(1).unwrap()
    }

    pub fn with_target(self, target: &str) -> Self {
        Self { line: format!("{} {target} HTTP/1.1", self.method()), ..self }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Its body, or null.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Whether it asks a REST catalog to add a snapshot.
    pub fn adds_snapshot(&self) -> bool {
        self.method() == "POST" && self.text().contains("add-snapshot")
    }

    /// The reply of the server at `url`.
    pub fn pass_to(&self, url: &str) -> Self {
        self.curl(&format!("{url}{}", self.target()), &[])
    }

    /// The reply of the S3 service, to which it goes with the service's own key in place of any other.
    pub fn pass_to_bucket(&self, place: &Place) -> Self {
        let options = place.options();
        let [endpoint, key, secret] =
            ["endpoint", "access_key_id", "secret_access_key"].map(|it| options[it].as_str().unwrap());
        let (path, query) = self.target().split_once('?').unwrap_or((self.target(), ""));
        // Older versions of curl sign a query as it is written.
        let pairs = query.split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("X-Amz-"));
        let mut pairs =
            Vec::from_iter(pairs.map(|pair| if pair.contains('=') { pair.into() } else { format!("{pair}=") }));
        pairs.sort();
        let user = format!("{key}:{secret}");
        let signing = [
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "--user",
            &user,
            "--header",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        ];
        self.curl(format!("{endpoint}{path}?{}", pairs.join("&")).trim_end_matches('?'), &signing)
    }

    fn curl(&self, url: &str, arguments: &[&str]) -> Self {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--show-error", "--include", "--globoff", "--noproxy", "*", url]).args(arguments);
        for name in ["if-none-match", "range"].into_iter().filter(|name| self.headers.contains_key(*name)) {
            curl.args(["--header", &format!("{name}: {}", self.header(name))]);
        }
        match self.method() {
            "HEAD" => curl.arg("--head"),
            "GET" | "DELETE" => curl.args(["--request", self.method()]),
            method => {
                curl.args(["--request", method, "--data-binary", "@-", "--header", "content-type: application/json"])
            }
        };
        let mut curl = curl.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        curl.stdin.take().unwrap().write_all(&self.body).unwrap();
        let output = curl.wait_with_output().unwrap().stdout;
        let mut rest = &output[..];
        loop {
            let reply = Self::head(&mut rest).unwrap();
            if !reply.line.contains(" 100 ") {
                return Self { body: rest.to_vec(), ..reply };
            }
        }
    }
}
