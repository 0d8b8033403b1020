//! An OAuth server that signs the tokens which the broker's listener `oauth` validates.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

pub const SECRET: &str = "open-sesame-42";

pub struct Issuer {
    url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub life_seconds: u64,
    pub audience: &'static str,
    /// The status that it answers every request with.
    pub failure: Option<u16>,
    pub failures: usize,
    /// Each token, and when it expires.
    pub issued: Vec<(String, u64)>,
}

pub fn now_seconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

impl Issuer {
    pub fn start(life_seconds: u64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/token", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { life_seconds, audience: "kafka", ..State::default() }));
        let shared = state.clone();
        // A client that is killed leaves a request unfinished.
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(serve(&stream, &shared))));
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The `properties` of a client.
    pub fn properties(&self) -> Value {
        json!({
            "security.protocol": "sasl_plaintext",
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": self.url,
            "sasl.oauthbearer.client.id": "pipeline",
            "sasl.oauthbearer.client.secret": SECRET,
            "sasl.oauthbearer.scope": "hosted",
            "sasl.oauthbearer.extensions": "logicalCluster=lkc-1,identityPoolId=pool-7",
        })
    }

    #[track_caller]
    pub fn assert_no_secret_in(&self, text: &str) {
        let basic = BASE64_STANDARD.encode(format!("pipeline:{SECRET}"));
        let shows_token = self.state().issued.iter().any(|(token, _)| text.contains(token.rsplit('.').next().unwrap()));
        assert!(!shows_token && !text.contains(SECRET) && !text.contains(&basic), "{text}");
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head = Vec::from_iter(reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut form = String::new();
    reader.take(header("content-length: ").parse().unwrap_or(0)).read_to_string(&mut form)?;
    let (mut state, credentials) = (state.lock().unwrap(), header("authorization: Basic "));
    let is_known = credentials == BASE64_STANDARD.encode(format!("pipeline:{SECRET}"));
    let (status, answer) = match (state.failure, form.strip_prefix("grant_type=client_credentials&scope=")) {
        (None, Some(scope)) if is_known => {
            let (life, expiry) = (state.life_seconds, now_seconds() + state.life_seconds + 1);
            let times = json!({"iat": now_seconds(), "exp": expiry, "jti": state.issued.len().to_string()});
            let claims = json!({"iss": "tailrace-tests", "sub": "pipeline", "aud": state.audience, "scope": scope});
            let token = sign(&super::with(claims, times));
            state.issued.push((token.clone(), expiry));
            (200, json!({"access_token": token, "token_type": "Bearer", "expires_in": life}))
        }
        (failure, _) => {
            state.failures += 1;
            // Some servers quote what they were sent.
            (failure.unwrap_or(401), json!({"error": "invalid_client", "error_description": credentials}))
        }
    };
    let answer = answer.to_string();
    write!(stream, "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n\r\n{answer}", answer.len())
}

fn sign(claims: &Value) -> String {
    let parts = [&json!({"alg": "RS256", "kid": "test"}), claims];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let key = format!("{}/issuer.key", std::env::var("KAFKA_CERTIFICATES").unwrap());
    let mut command = Command::new("openssl");
    command.args(["dgst", "-sha256", "-sign", &key]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut openssl = command.spawn().unwrap();
    openssl.stdin.take().unwrap().write_all(signed.as_bytes()).unwrap();
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(openssl.wait_with_output().unwrap().stdout))
}
