//! A bucket's client, set up from an operator's `s3` options and the `AWS_*` variables.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::{Certificate, ClientOptions, RetryConfig};
use tailrace_core::{Error, PlanError, Result};
use url::Url;

use super::failure::{Failure, Refusing};
use crate::S3Options;

/// For a whole request, which may carry a part of a file over a slow link that others share.
const TIMEOUT: Duration = Duration::from_secs(120);

const KEY: &str = "AWS_ACCESS_KEY_ID";
const SECRET: &str = "AWS_SECRET_ACCESS_KEY";
const TOKEN: &str = "AWS_SESSION_TOKEN";
const REGION: &str = "AWS_REGION";
/// The first that is set counts.
const ENDPOINTS: [&str; 3] = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
/// Each names a way to get temporary keys.
const ROLES: [&str; 3] =
    ["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
/// The other variables that hold no credential, and so also count beside vended keys.
const PUBLIC: [&str; 5] =
    [REGION, "AWS_DEFAULT_REGION", "AWS_CA_BUNDLE", "AWS_SERVER_SIDE_ENCRYPTION", "AWS_SSE_KMS_KEY_ID"];

/// For `https` and for `http`. Each of a catalog's tables may have keys of its own, which change every hour.
static VENDED_CONNECTIONS: [OnceLock<HttpClient>; 2] = [OnceLock::new(), OnceLock::new()];

#[derive(Clone)]
pub(super) struct Client {
    pub store: AmazonS3,
    /// For the one request that the library lacks.
    pub http: HttpClient,
}

pub(super) struct Settings {
    /// The variables, with the options in their places.
    values: BTreeMap<String, String>,
    is_vended: bool,
}

impl Settings {
    pub fn new(options: &S3Options) -> Result<Self, PlanError> {
        Self::read(options, false)
    }

    /// For keys that a catalog gave out. None of the user's own credentials go with them.
    pub fn vended(options: &S3Options) -> Result<Self, PlanError> {
        if options.access_key_id.is_none() {
            return Err(PlanError::new("there is no `access_key_id`"));
        }
        Self::read(options, true)
    }

    fn read(options: &S3Options, is_vended: bool) -> Result<Self, PlanError> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let (name, value) = (name.into_string().ok()?, value.into_string().ok()?);
            (name.starts_with("AWS_") && !value.is_empty()).then_some((name, value))
        });
        let mut settings: BTreeMap<_, _> = variables.collect();
        if is_vended {
            settings.retain(|name, _| PUBLIC.contains(&name.as_str()) || ENDPOINTS.contains(&name.as_str()));
        }
        if options.access_key_id.is_some() != options.secret_access_key.is_some() {
            let error = PlanError::new("`access_key_id` and `secret_access_key` go together");
            return Err(error.hint("give both, or neither to use the `AWS_*` variables").at_key("s3"));
        }
        if options.access_key_id.is_some() {
            settings.remove(TOKEN);
        }
        for (option, variable, value) in [
            ("endpoint", ENDPOINTS[0], &options.endpoint),
            ("region", REGION, &options.region),
            ("access_key_id", KEY, &options.access_key_id),
            ("secret_access_key", SECRET, &options.secret_access_key),
            ("session_token", TOKEN, &options.session_token),
        ] {
            let Some(value) = value else { continue };
            if let Some(fault) = fault(variable, value) {
                return Err(PlanError::new(format_args!("`{option}` {fault}")).at(option).at("s3"));
            }
            settings.insert(variable.to_owned(), value.clone());
        }
        Ok(Self { values: settings, is_vended })
    }

    pub fn endpoint(&self) -> Option<&String> {
        ENDPOINTS.iter().find_map(|variable| self.values.get(*variable))
    }

    fn says(&self, variable: &str, value: &str) -> bool {
        self.values.get(variable).is_some_and(|set| set.eq_ignore_ascii_case(value))
    }

    /// Makes the client, and has it find its credentials.
    pub async fn connect(&self, bucket: &str) -> Result<Client> {
        if let Some((variable, fault)) = self.values.iter().find_map(|(name, value)| Some((name, fault(name, value)?)))
        {
            return Err(Error::fatal(format_args!("`{variable}` {fault}")));
        }
        let endpoint = self.endpoint();
        let is_anonymous = self.says("AWS_SKIP_SIGNATURE", "true");
        let has_role = ROLES.iter().any(|variable| self.values.contains_key(*variable));
        let needs_instance = !(is_anonymous || has_role || self.values.contains_key(KEY));
        let no_credentials = || Error::fatal(format_args!("there are no credentials: set `{KEY}` and `{SECRET}`"));
        // An instance's role is for Amazon's service, and is not offered to another unasked.
        let disabled = "AWS_EC2_METADATA_DISABLED";
        if needs_instance && (self.says(disabled, "true") || (endpoint.is_some() && !self.says(disabled, "false"))) {
            return Err(no_credentials());
        }

        let is_plain = endpoint.is_some_and(|endpoint| endpoint.to_ascii_lowercase().starts_with("http://"));
        let mut options = ClientOptions::new().with_timeout(TIMEOUT).with_allow_http(is_plain);
        if is_plain && !has_role {
            options = options.with_no_system_certificates(true);
        } else if let Some(path) = self.values.get("AWS_CA_BUNDLE") {
            let bundle = std::fs::read(path).map_err(Error::fatal);
            let bundle = bundle.and_then(|bundle| Certificate::from_pem_bundle(&bundle).map_err(Error::fatal));
            let bundle = bundle.map_err(|error| error.context(format_args!("`AWS_CA_BUNDLE` is {path}")))?;
            options = bundle.into_iter().fold(options, ClientOptions::with_root_certificate);
        }
        let mut builder = AmazonS3Builder::new().with_client_options(options.clone());
        for (variable, value) in &self.values {
            if let Ok(key) = variable.to_ascii_lowercase().parse() {
                builder = builder.with_config(key, value);
            }
        }
        // The engine does the retrying, and tells of it.
        let builder = builder.with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        let connector = Connector { shared: self.is_vended.then(|| &VENDED_CONNECTIONS[usize::from(is_plain)]) };
        let builder = builder.with_bucket_name(bucket).with_disable_bulk_delete(true).with_http_connector(connector);
        let store = builder.build().map_err(Error::fatal)?;
        if needs_instance && let Err(error) = store.credentials().get_credential().await {
            let cause = Failure::from(error).error;
            return Err(Error::fatal(format_args!("{}, or give this instance a role ({cause})", no_credentials())));
        }
        Ok(Client { store, http: connector.connect(&options).map_err(Error::fatal)? })
    }
}

/// What is wrong with a setting's value, without showing it. The library would panic on some of these.
fn fault(variable: &str, value: &str) -> Option<&'static str> {
    let is_made_of = |is_allowed: fn(char) -> bool| !value.is_empty() && value.chars().all(is_allowed);
    let is_endpoint = |url: Url| {
        matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.query().is_none() && url.has_host()
    };
    match variable {
        KEY | SECRET | TOKEN if !is_made_of(|letter| letter.is_ascii_graphic()) => {
            Some("is empty, or has a space, a line end or a letter that no key has")
        }
        REGION | "AWS_DEFAULT_REGION"
            if !is_made_of(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter)) =>
        {
            Some("is not a region, such as `eu-west-1`")
        }
        _ if ENDPOINTS.contains(&variable)
            && !(is_made_of(|letter| letter.is_ascii_alphanumeric() || "-._~:/[]".contains(letter))
                && value.contains("://")
                && Url::parse(value).is_ok_and(is_endpoint)) =>
        {
            Some("is not a URL such as `https://HOST:PORT`")
        }
        _ => None,
    }
}

#[derive(Clone, Copy, Debug)]
struct Connector {
    shared: Option<&'static OnceLock<HttpClient>>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        if let Some(client) = self.shared.and_then(OnceLock::get) {
            return Ok(client.clone());
        }
        // The library's client takes the process's provider. This fails, harmlessly, if there is one already.
        #[allow(deprecated, reason = "the other provider needs a C toolchain")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = HttpClient::new(Refusing(ReqwestConnector::default().connect(options)?));
        Ok(self.shared.map_or(&client, |shared| shared.get_or_init(|| client.clone())).clone())
    }
}
