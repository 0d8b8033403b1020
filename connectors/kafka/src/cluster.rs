//! Where the brokers are, and how a client for them is made.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::ClientConfig;
use rdkafka::admin::AdminClient;
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{Producer, ThreadedProducer};
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::options::List;
use tailrace_core::{Context, Error, PlanError, Planning, Result};

use super::absence::Absences;
use super::oauth::{OAuth, SignIn};
use super::watch::Watch;

/// Properties that the connectors set, each with what to do instead.
const RESERVED: [(&str, &str); 8] = [
    ("bootstrap.servers", "write `brokers`"),
    ("metadata.broker.list", "write `brokers`"),
    ("group.id", "write the source's `group`"),
    ("auto.offset.reset", "write the source's `start` or `on_gap`"),
    ("enable.auto.commit", "offsets are committed with each checkpoint"),
    ("enable.partition.eof", "write the source's `until`"),
    ("allow.auto.create.topics", "write the sink's `create`"),
    ("delivery.report.only.error", "remove it"),
];

/// The options that the source and the sink share.
#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct ClusterOptions {
    /// One or more brokers, each as `HOST:PORT`.
    brokers: List<String>,
    /// Properties of librdkafka, such as `security.protocol`, `sasl.password` or `compression.type`.
    #[serde(default)]
    properties: BTreeMap<String, String>,
}

/// Planned [`ClusterOptions`].
#[derive(Clone)]
pub(super) struct Cluster {
    brokers: String,
    properties: BTreeMap<String, String>,
    oauth: Option<Arc<OAuth>>,
    pub absences: Arc<Absences>,
}

/// A consumer, a producer or an admin client.
pub(super) trait AnyClient: FromClientConfigAndContext<Watch> {
    fn base(&self) -> &Client<Watch>;
}

impl AnyClient for BaseConsumer<Watch> {
    fn base(&self) -> &Client<Watch> {
        self.client()
    }
}

impl AnyClient for ThreadedProducer<Watch> {
    fn base(&self) -> &Client<Watch> {
        self.client()
    }
}

impl AnyClient for AdminClient<Watch> {
    fn base(&self) -> &Client<Watch> {
        self.inner()
    }
}

impl ClusterOptions {
    pub fn new(brokers: List<String>, properties: BTreeMap<String, String>) -> Self {
        Self { brokers, properties }
    }

    pub fn plan(self, cx: &Planning<'_>) -> Result<Cluster, PlanError> {
        let Self { brokers, mut properties } = self;
        let brokers: Vec<_> = brokers.iter().flat_map(|list| list.split(',')).map(str::trim).collect();
        if brokers.is_empty() || !brokers.iter().all(|broker| is_address(broker)) {
            let error = PlanError::new("expected one or more brokers, each as `HOST:PORT`");
            return Err(error.hint("such as `localhost:9092`").at("brokers"));
        }
        let oauth = OAuth::plan(&mut properties, cx).map_err(|error| error.at("properties"))?;
        for (name, value) in &mut properties {
            check_property(name, value).map_err(|error| error.at("properties"))?;
            if name.ends_with(".location") && value != "probe" {
                *value = cx.path(&*value).to_string_lossy().into_owned();
            }
        }
        Ok(Cluster { brokers: brokers.join(","), properties, oauth, absences: Arc::default() })
    }
}

fn is_address(broker: &str) -> bool {
    let (host, port) = broker.rsplit_once(':').unwrap_or((broker, "9092"));
    !host.is_empty() && !host.contains([' ', '@', '\0']) && port.parse::<u16>().is_ok_and(|port| port > 0)
}

fn check_property(name: &str, value: &str) -> Result<(), PlanError> {
    if let Some((_, instead)) = RESERVED.iter().find(|(reserved, _)| *reserved == name.trim_start_matches("topic.")) {
        return Err(PlanError::new(format_args!("the property `{name}` cannot be set")).hint(instead).at_key(name));
    }
    // Setting this one loads a library, which planning must not do.
    if name == "plugin.library.paths" {
        return Ok(());
    }
    match new_config().set(name, value).create_native_config() {
        Ok(_) => Ok(()),
        // The error's own text would show the value, which may be a secret.
        Err(KafkaError::ClientConfig(_, reason, ..)) => Err(PlanError::new(reason.trim()).at_key(name)),
        Err(_) => Err(PlanError::new("a property cannot hold a NUL character").at_key(name)),
    }
}

/// Left to itself, librdkafka has OpenSSL free its locks when the process exits, which crashes a client that another
/// thread is still closing. This start of OpenSSL frees nothing.
fn new_config() -> ClientConfig {
    openssl_sys::init();
    ClientConfig::new()
}

impl Cluster {
    /// What the user has set a property to.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(String::as_str)
    }

    /// The same, with a property that the user may have set otherwise.
    pub fn preferring(mut self, name: &str, value: &str) -> Self {
        self.properties.entry(name.to_owned()).or_insert_with(|| value.to_owned());
        self
    }

    /// A client's settings: the user's properties on top of `defaults`.
    pub fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = new_config();
        config.set("client.id", "tailrace").set("reconnect.backoff.max.ms", "2000");
        // An OpenSSL that is linked in does not know where this system keeps its certificates.
        let names_authority = self.properties.keys().any(|name| name.starts_with("ssl.ca."))
            || ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some());
        if !names_authority {
            config.set("ssl.ca.location", "probe");
        }
        config.extend(defaults.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        config.extend(self.properties.clone());
        config.set("bootstrap.servers", &self.brokers).set("allow.auto.create.topics", "false");
        let is_debugged = self.property("debug").is_some();
        config.set_log_level(if is_debugged { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Warning });
        config
    }

    /// It blocks, since it may have to fetch a token.
    pub fn client<C: AnyClient>(&self, config: &ClientConfig) -> Result<C> {
        let watch = Watch::new(&self.brokers, self.oauth.as_ref().map(SignIn::new).transpose()?);
        let client: C = config.create_with_context(watch).map_err(|error| match error {
            KafkaError::ClientCreation(reason) | KafkaError::ClientConfig(_, reason, ..) => {
                Error::fatal(format_args!("cannot make a Kafka client with these `properties`: {reason}"))
            }
            other => Error::fatal(format_args!("cannot make a Kafka client: {other}")),
        })?;
        if let Some(sign_in) = &client.base().context().sign_in {
            // SAFETY: it is this client's own.
            unsafe { sign_in.begin(client.base().native_ptr()) };
        }
        Ok(client)
    }
}

/// The default group and transactional id, which no other pipeline has.
pub(super) fn own_name(cx: &Context) -> String {
    format!("tailrace-{}-{}-{}", cx.pipeline, cx.operator, cx.state_id)
}
