//! A folder of a bucket as other programs see it: curl for its objects, and DuckDB for the Parquet in them.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

/// A folder that no other test uses. Every method panics when it fails.
#[derive(Clone)]
pub struct Place {
    endpoint: String,
    bucket: String,
    key: String,
    secret: String,
    duckdb: String,
    /// It ends in `/`.
    prefix: String,
}

impl Place {
    /// One in the shared service, or `None` if the test is to be skipped.
    pub fn shared() -> Option<Self> {
        Self::new(|name| crate::variable("s3", name))
    }

    /// One in a test's own service.
    pub fn on(server: &crate::Server) -> Self {
        Self::new(|name| Some(server.variable(name).to_owned())).expect("it has every variable")
    }

    fn new(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        Some(Self {
            endpoint: variable("S3_ENDPOINT")?,
            bucket: variable("S3_BUCKET")?,
            key: variable("S3_ACCESS_KEY_ID")?,
            secret: variable("S3_SECRET_ACCESS_KEY")?,
            duckdb: variable("S3_DUCKDB")?,
            prefix: format!("test-{:016x}/", fastrand::u64(..)),
        })
    }

    /// A folder in this one.
    pub fn within(&self, folder: &str) -> Self {
        Self { prefix: format!("{}{folder}/", self.prefix), ..self.clone() }
    }

    /// What a pipeline calls `name`.
    pub fn url(&self, name: &str) -> String {
        format!("s3://{}/{}{name}", self.bucket, self.prefix)
    }

    /// An operator's `s3` option.
    pub fn options(&self) -> Value {
        json!({"endpoint": self.endpoint, "access_key_id": self.key, "secret_access_key": self.secret})
    }

    /// Gives a command this service's `AWS_*` variables, and no others.
    pub fn admit<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.env("AWS_ENDPOINT_URL", &self.endpoint).env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("AWS_ACCESS_KEY_ID", &self.key).env("AWS_SECRET_ACCESS_KEY", &self.secret)
    }

    /// Creates or replaces an object.
    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        let kind = "content-type: application/octet-stream";
        self.curl(
            &["--request", "PUT", "--header", kind, "--data-binary", "@-", &self.address(name)],
            content.as_ref(),
        );
    }

    /// Deletes an object.
    pub fn delete(&self, name: &str) {
        self.curl(&["--request", "DELETE", &self.address(name)], &[]);
    }

    /// The objects whose names begin with `start`, of which there may be 1,000.
    pub fn names(&self, start: &str) -> Vec<String> {
        let page = self.list(&format!("list-type=2&prefix={}", escaped(&format!("{}{start}", self.prefix), "")));
        texts(&page, "Key").filter(|key| !key.ends_with('/')).map(|key| key[self.prefix.len()..].to_owned()).collect()
    }

    /// Those objects, with their content.
    pub fn objects(&self, start: &str) -> BTreeMap<String, Vec<u8>> {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let read = |name: String| (name.clone(), std::fs::read(folder.path().join(name)).expect("it was downloaded"));
        self.download(start, folder.path()).into_iter().map(read).collect()
    }

    /// The name and id of each upload that is neither completed nor aborted.
    pub fn uploads(&self) -> Vec<(String, String)> {
        let page = self.list(&format!("prefix={}&uploads=", escaped(&self.prefix, "")));
        let names = texts(&page, "Key").map(|key| key[self.prefix.len()..].to_owned());
        names.zip(texts(&page, "UploadId").map(str::to_owned)).collect()
    }

    /// Aborts them all, as a lifecycle rule does.
    pub fn abort_uploads(&self) {
        for (name, id) in self.uploads() {
            self.curl(&["--request", "DELETE", &format!("{}?uploadId={id}", self.address(&name))], &[]);
        }
    }

    /// The rows of a query, in which `lake` is every object under `folder`, read as Parquet in Hive's partitions.
    pub fn query(&self, folder: &str, query: &str) -> Value {
        let copy = tempfile::tempdir().expect("a temporary folder");
        self.download(folder, copy.path());
        let view = "create view lake as from read_parquet('**', hive_partitioning = true)";
        let script = format!("set autoinstall_known_extensions = false; {view}; {query}");
        let output = Command::new(&self.duckdb).args(["-json", "-c", &script]).current_dir(&copy).output();
        let output = output.expect("DuckDB can be run");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).expect("DuckDB prints JSON")
    }

    fn download(&self, start: &str, folder: &Path) -> Vec<String> {
        let names = self.names(start);
        let arguments =
            names.iter().map(|name| [self.address(name), "--output".into(), folder.join(name).display().to_string()]);
        let arguments: Vec<_> = arguments.flatten().collect();
        if !names.is_empty() {
            self.curl(&arguments.iter().map(String::as_str).chain(["--create-dirs"]).collect::<Vec<_>>(), &[]);
        }
        names
    }

    fn address(&self, name: &str) -> String {
        format!("{}/{}/{}", self.endpoint, self.bucket, escaped(&format!("{}{name}", self.prefix), "/"))
    }

    /// Older versions of curl sign a query as it is written, so it must be in order and escaped.
    fn list(&self, query: &str) -> String {
        let page = self.curl(&[&format!("{}/{}?{query}", self.endpoint, self.bucket)], &[]);
        assert!(texts(&page, "IsTruncated").eq(["false"]), "there is more than a page");
        page
    }

    fn curl(&self, arguments: &[&str], input: &[u8]) -> String {
        let mut curl = Command::new("curl")
            .args(["--silent", "--show-error", "--fail", "--fail-early", "--globoff", "--noproxy", "*"])
            .args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("{}:{}", self.key, self.secret)])
            .args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"])
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("curl can be run");
        curl.stdin.take().expect("a pipe").write_all(input).expect("curl takes its input");
        let output = curl.wait_with_output().expect("curl ends");
        assert!(output.status.success(), "{:?}: {}", arguments.first(), String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}

fn escaped(text: &str, kept: &str) -> String {
    let is_plain =
        |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || kept.as_bytes().contains(&byte);
    text.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}

/// The text of each XML element of this name.
fn texts<'a>(xml: &'a str, element: &'a str) -> impl Iterator<Item = &'a str> {
    xml.split('<').filter_map(move |piece| piece.strip_prefix(element)?.strip_prefix('>'))
}
