//! A catalog that speaks [Iceberg's REST protocol](https://iceberg.apache.org/rest-catalog-spec/).
//!
//! It writes the metadata files itself. A commit sends it the updates, and what they require to be unchanged.

mod auth;
mod client;
mod http;

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tailrace_core::{Error, PlanError, Planning, Result};

use super::{Address, Backend, CatalogOptions, Purpose, Table, Version, gone};
use crate::spec::metadata::{NewTable, Properties, TableMetadata};
use crate::spec::update::Update;
use crate::storage::{Buckets, Grant, OwnKeys, Storage, VendedKeys};
use client::{Client, Request, properties};
use http::Reply;

#[derive(Clone)]
pub struct RestCatalog {
    client: Arc<Client>,
    own: Arc<OwnKeys>,
    is_vending: bool,
}

/// The catalog's answer about a table.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded<'a> {
    metadata_location: Option<String>,
    #[serde(borrow)]
    metadata: &'a RawValue,
    #[serde(default)]
    config: Value,
    #[serde(default)]
    storage_credentials: Value,
}

impl<'a> Loaded<'a> {
    fn parse(reply: &'a Reply, address: &Address) -> Result<Self> {
        // The parser's error might quote a key.
        serde_json::from_slice(&reply.body).map_err(|_| {
            Error::fatal(format_args!("the catalog's answer about the table `{address}` has no `metadata`"))
        })
    }

    fn metadata(&self, address: &Address) -> Result<Arc<TableMetadata>> {
        let metadata = TableMetadata::parse(self.metadata.get().as_bytes());
        metadata.map(Arc::new).map_err(|error| error.context(format_args!("the table `{address}`")))
    }

    fn version(&self, reply: &Reply, token: Option<&str>) -> Arc<Version> {
        let token = self.config["token"].as_str().filter(|token| auth::is_token(token)).or(token);
        let file = self.metadata_location.clone().unwrap_or_default();
        Arc::new(Version { file, tag: reply.tag.clone(), token: token.map(str::to_owned) })
    }
}

/// The namespace and the name.
fn split(address: &Address) -> (&str, &str) {
    address.0.rsplit_once('.').unwrap_or(("", &address.0))
}

impl RestCatalog {
    pub fn plan(cx: &Planning<'_>, options: &CatalogOptions, own: Arc<OwnKeys>) -> Result<Self, PlanError> {
        let is_vending = options.vended_keys.unwrap_or(own.options.access_key_id.is_none());
        Ok(Self { client: Client::plan(cx, options, is_vending)?.into(), own, is_vending })
    }

    async fn ask(&self, address: &Address, request: Request<'_>) -> Result<Reply> {
        let (namespace, name) = split(address);
        let url = self.client.config().await?.tables(namespace, Some(name));
        let reply = self.client.send(&url, request).await?;
        if reply.status != 404 || !reply.kind.is_empty() {
            return Ok(reply);
        }
        // A gateway says this too while the catalog behind it restarts, which must not pass for a dropped table.
        self.client.fetch_config().await.map_err(Error::unavailable)?;
        match request.body {
            Some(_) => Err(Error::unavailable(self.refusal(&reply, "commit to", address))),
            None => self.client.send(&url, request).await,
        }
    }

    /// A success or "not modified", or else `None` if there is no such table.
    async fn get(&self, address: &Address, unless_tag: Option<&str>) -> Result<Option<Reply>> {
        let reply = self.ask(address, Request { unless_tag, ..Request::default() }).await?;
        match reply.status {
            304 if unless_tag.is_some() => Ok(Some(reply)),
            404 if !reply.kind.contains("Warehouse") && reply.kind != "NotFoundException" => Ok(None),
            _ if reply.is_success() => Ok(Some(reply)),
            _ => Err(self.refusal(&reply, "load", address)),
        }
    }

    fn refusal(&self, reply: &Reply, action: &str, address: &Address) -> Error {
        let said = reply.said.to_lowercase();
        let is_about_keys = self.is_vending && ["vend", "delegation"].iter().any(|word| said.contains(word));
        let error = self.client.refusal(reply, &format!("{action} the table `{address}`"), "");
        match is_about_keys && !reply.is_passing() {
            true => Error::fatal(format_args!("{error}. To use your own keys, set `catalog.vended_keys: false`")),
            false => error,
        }
    }

    /// What the catalog says of the table's buckets. An entry of `storage-credentials` goes before `config`.
    async fn grants(&self, loaded: &Loaded<'_>) -> Result<Vec<Grant>> {
        let layered = |mut below: Properties, above: &Value| {
            let mut above = Properties::from_iter(properties(above));
            // A session's token and time go only with its own key.
            if above.contains_key("s3.access-key-id") {
                below.retain(|name, _| !name.starts_with("s3.session-token"));
            }
            below.append(&mut above);
            if !self.is_vending {
                below.retain(|name, _| name == "s3.endpoint");
            }
            below
        };
        let general = layered(self.client.config().await?.properties.clone(), &loaded.config);
        let listed = loaded.storage_credentials.as_array().into_iter().flatten();
        let listed =
            listed.filter_map(|it| Some(Grant::new(it["prefix"].as_str()?, &layered(general.clone(), &it["config"]))));
        Ok([Grant::new("", &general)].into_iter().chain(listed).collect())
    }

    /// Every catalog gives new keys with the table, while only some have an endpoint for the keys alone.
    async fn renew_grants(self, address: Address) -> Result<Vec<Grant>> {
        let reply = self.get(&address, None).await?.ok_or_else(|| gone(&address))?;
        self.grants(&Loaded::parse(&reply, &address)?).await
    }

    async fn table(&self, address: &Address, reply: &Reply, known: Option<&Table>) -> Result<Table> {
        let loaded = Loaded::parse(reply, address)?;
        let version = loaded.version(reply, None);
        if let Some(known) = known.filter(|known| !version.file.is_empty() && known.version.file == version.file) {
            return Ok(Table { version, ..known.clone() });
        }
        let (catalog, renewed) = (self.clone(), address.clone());
        let grants = self.grants(&loaded).await?;
        let vended = VendedKeys::new(grants, move || Box::pin(catalog.clone().renew_grants(renewed.clone())));
        let storage = Storage::new(Buckets { own: self.own.clone(), vended: Some(vended.into()) });
        Ok(Table { address: address.clone(), metadata: loaded.metadata(address)?, storage, version })
    }

    /// Creates each level, the outermost first. We may lack the right to create one that exists.
    async fn create_namespace(&self, namespace: &str) -> Result<()> {
        let (url, levels) = (self.client.config().await?.namespaces(), Vec::from_iter(namespace.split('.')));
        for depth in 1..=levels.len() {
            let body = json!({"namespace": levels[..depth], "properties": {}});
            let reply = self.client.send(&url, Request { body: Some(&body), ..Request::default() }).await?;
            if !reply.is_success() && reply.status != 409 && (depth == levels.len() || reply.is_passing()) {
                return Err(self.client.refusal(&reply, &format!("create the namespace `{namespace}`"), ""));
            }
        }
        Ok(())
    }

    /// Tells what became of a commit that was answered with 400 or 409.
    async fn refused(&self, base: &Table, updates: &[Update], reply: &Reply) -> Result<Option<Table>> {
        let address = &base.address;
        let now = self.reload(base, Purpose::Writing).await?.ok_or_else(|| gone(address))?;
        let is_there = |update: &Update| matches!(update, Update::AddSnapshot { snapshot } if now.metadata.snapshot(snapshot.snapshot_id).is_some());
        if updates.iter().any(is_there) {
            // A gateway sent it twice, and the second conflicted with the first.
            return Err(Error::unavailable(format_args!(
                "the catalog refused a commit that the table `{address}` has"
            )));
        }
        if reply.status == 409 && !base.version.file.is_empty() && now.version.file == base.version.file {
            // No other commit came first, so the user is to hear why this one is tried again.
            return Err(Error::unavailable(self.refusal(reply, "commit to", address)));
        }
        // A commit to another branch takes the sequence number, for which some catalogs answer 400.
        if reply.status == 409 || now.metadata.last_sequence_number != base.metadata.last_sequence_number {
            return Ok(None);
        }
        Err(self.refusal(reply, "commit to", address))
    }
}

#[async_trait]
impl Backend for RestCatalog {
    fn claim(&self, address: &Address) -> String {
        let warehouse = self.client.warehouse.as_ref().map(|name| format!(" of the warehouse `{name}`"));
        format!("`{address}`{} at {}", warehouse.unwrap_or_default(), self.client.root)
    }

    async fn load(&self, address: &Address, _: Purpose) -> Result<Option<Table>> {
        let Some(reply) = self.get(address, None).await? else { return Ok(None) };
        self.table(address, &reply, None).await.map(Some)
    }

    async fn reload(&self, known: &Table, _: Purpose) -> Result<Option<Table>> {
        match self.get(&known.address, known.version.tag.as_deref()).await? {
            Some(reply) if reply.status == 304 => Ok(Some(known.clone())),
            Some(reply) => self.table(&known.address, &reply, Some(known)).await.map(Some),
            None => Ok(None),
        }
    }

    async fn create(&self, address: &Address, mut new: NewTable) -> Result<Option<Table>> {
        let (namespace, name) = split(address);
        new.properties.insert("format-version".to_owned(), "2".to_owned());
        let body =
            json!({"name": name, "schema": new.schema, "partition-spec": new.spec, "properties": new.properties});
        let url = self.client.config().await?.tables(namespace, None);
        let create = || self.client.send(&url, Request { body: Some(&body), ..Request::default() });
        let mut reply = create().await?;
        if reply.status == 404 {
            self.create_namespace(namespace).await?;
            reply = create().await?;
        }
        match reply.status {
            409 => Ok(None),
            _ if reply.is_success() => self.table(address, &reply, None).await.map(Some),
            _ => Err(self.refusal(&reply, "create", address)),
        }
    }

    async fn commit(&self, base: &Table, updates: &[Update]) -> Result<Option<Table>> {
        let (address, token) = (&base.address, base.version.token.as_deref());
        let (namespace, name) = split(address);
        let body = json!({
            "identifier": {"namespace": Vec::from_iter(namespace.split('.')), "name": name},
            "requirements": base.metadata.requirements(updates),
            "updates": updates,
        });
        let reply = self.ask(address, Request { body: Some(&body), token, unless_tag: None }).await?;
        match reply.status {
            400 | 409 => self.refused(base, updates, &reply).await,
            _ if reply.is_success() => {
                // The commit stands, so the table is to be loaded again.
                let loaded = Loaded::parse(&reply, address).map_err(Error::unavailable)?;
                let (metadata, version) = (loaded.metadata(address)?, loaded.version(&reply, token));
                Ok(Some(Table { metadata, version, ..base.clone() }))
            }
            _ => Err(self.refusal(&reply, "commit to", address)),
        }
    }
}
