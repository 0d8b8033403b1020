//! The options that say where a table is: `path`, or `catalog` and `table`.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::database::TableName;
use tailrace_core::options::Period;
use tailrace_core::tls::TlsOptions;
use tailrace_core::{PlanError, Planning};
use tailrace_file::S3Options;
use tailrace_file::s3::Files;

use super::hive::HiveCatalog;
use super::path::PathCatalog;
use super::rest::RestCatalog;
use super::{Backend, Purpose, metadata_file};
use crate::storage::{Buckets, Location, OwnKeys, Storage};

/// The catalog that knows the table.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CatalogOptions {
    /// A REST catalog, or a Hive metastore.
    #[serde(rename = "type")]
    kind: CatalogKind,
    /// A REST catalog's URL up to `/v1`, or a metastore's `thrift://HOST:PORT`. Of several metastores with commas
    /// between, the first that answers is used.
    pub(super) url: String,
    /// For `rest`, the name of the warehouse. For `hive`, the folder of new tables, in place of their database's.
    pub(super) warehouse: Option<String>,
    /// For `rest`: sent in `Authorization: Bearer`.
    pub(super) token: Option<String>,
    /// For `rest`: the OAuth client that tokens are fetched for, in place of `token`.
    pub(super) client_id: Option<String>,
    /// That client's secret.
    pub(super) client_secret: Option<String>,
    /// The scope of those tokens. The default is `catalog`.
    pub(super) scope: Option<String>,
    /// Where those tokens come from. The default is the catalog's own `/v1/oauth/tokens`.
    pub(super) token_url: Option<String>,
    /// For `rest`: further headers of each request, by name.
    #[serde(default)]
    pub(super) headers: IndexMap<String, String>,
    /// For `rest`: whether to use the S3 keys that the catalog gives out. The default is to, unless `s3` has keys.
    pub(super) vended_keys: Option<bool>,
    /// For `rest`: how long a request may take. The default is `1m`.
    pub(super) timeout: Option<Period>,
    /// For an `https` URL.
    pub(super) tls: Option<TlsOptions>,
}

impl std::fmt::Debug for CatalogOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CatalogOptions").field("type", &self.kind).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum CatalogKind {
    Rest,
    Hive,
}

impl CatalogOptions {
    fn plan(&self, cx: &Planning<'_>, own: Arc<OwnKeys>) -> Result<Arc<dyn Backend>, PlanError> {
        if self.kind == CatalogKind::Rest {
            return Ok(Arc::new(RestCatalog::plan(cx, self, own)?));
        }
        let given = [
            ("token", self.token.is_some()),
            ("client_id", self.client_id.is_some()),
            ("client_secret", self.client_secret.is_some()),
            ("scope", self.scope.is_some()),
            ("token_url", self.token_url.is_some()),
            ("headers", !self.headers.is_empty()),
            ("vended_keys", self.vended_keys.is_some()),
            ("timeout", self.timeout.is_some()),
            ("tls", self.tls.is_some()),
        ];
        if let Some((option, _)) = given.into_iter().find(|(_, is_given)| *is_given) {
            let error = PlanError::new(format_args!("`{option}` is for a `rest` catalog, and this is `hive`"));
            return Err(error.hint("remove it").at_key(option));
        }
        let warehouse = self.warehouse.as_ref().map(|folder| location(cx, folder)).transpose();
        let warehouse = warehouse.map_err(|error| error.at("warehouse"))?;
        Ok(Arc::new(HiveCatalog::plan(&self.url, warehouse, Storage::new(Buckets { own, vended: None }))?))
    }
}

/// Checks a folder that the user wrote.
fn location(cx: &Planning<'_>, path: &str) -> Result<Location, PlanError> {
    let hint = "name a folder on this machine, or `s3://BUCKET/FOLDER`";
    if path.is_empty() {
        return Err(PlanError::new("the path is empty").hint(hint));
    }
    let location = Location::resolve(cx.folder(), path);
    let location = location.map_err(|_| PlanError::new("a table cannot be at such a URL").hint(hint))?;
    if let Location::Bucket(url) = &location {
        Files::new(url, &S3Options::default()).map_err(|mut error| {
            error.path.clear();
            error
        })?;
    }
    Ok(location)
}

/// The options that say where an operator's table is.
pub struct Whereabouts<'a> {
    pub path: Option<&'a str>,
    pub catalog: Option<&'a CatalogOptions>,
    pub table: Option<&'a str>,
    pub s3: &'a S3Options,
}

impl Whereabouts<'_> {
    pub(super) fn plan(&self, cx: &Planning<'_>) -> Result<(Arc<dyn Backend>, Naming), PlanError> {
        let own = OwnKeys::plan(self.s3)?;
        match (self.path, self.catalog, self.table) {
            (Some(path), None, None) => {
                let location = location(cx, path).map_err(|error| error.at("path"))?;
                // A metadata file on this machine may name files in a bucket.
                let is_local = matches!(location, Location::Disk(_)) && !metadata_file::is_named(path);
                if is_local && *self.s3 != S3Options::default() {
                    let error = PlanError::new(format_args!("`s3` is for a bucket, and `{path}` is on this machine"));
                    return Err(error.hint("start `path` with `s3://`, or remove `s3`").at_key("s3"));
                }
                let storage = Storage::new(Buckets { own, vended: None });
                let catalog = PathCatalog { base: cx.folder().to_owned(), storage };
                Ok((Arc::new(catalog), Naming { kind: None, written: path.to_owned() }))
            }
            (None, Some(catalog), Some(table)) => {
                let backend = catalog.plan(cx, own).map_err(|error| error.at("catalog"))?;
                Ok((backend, Naming { kind: Some(catalog.kind), written: table.to_owned() }))
            }
            (Some(_), Some(_), _) => Err(PlanError::new("a table has either a `path` or a `catalog`")
                .hint("remove `path`, since the catalog says where the files are")
                .at_key("path")),
            (None, Some(_), None) => Err(PlanError::new("`catalog` needs a `table`")
                .hint("add one, such as `table: shop.orders`")
                .at_key("catalog")),
            (_, None, Some(_)) => Err(PlanError::new("`table` is a name in a `catalog`, and there is none")
                .hint("add a `catalog`, or name the table's folder with `path` alone")
                .at_key("table")),
            (None, None, None) => {
                Err(PlanError::new("nothing says where the table is").hint("add `path`, or `catalog` and `table`"))
            }
        }
    }
}

/// How the options name their tables.
pub(super) struct Naming {
    /// `None` for a path.
    kind: Option<CatalogKind>,
    pub written: String,
}

impl Naming {
    pub fn option(&self) -> &'static str {
        if self.kind.is_some() { "table" } else { "path" }
    }

    pub fn fill(&self, table: Option<&TableName>, purpose: Purpose) -> Result<String, PlanError> {
        let filled = match table {
            // A metastore's names have no hyphens.
            Some(TableName { schema, table }) if self.kind == Some(CatalogKind::Hive) => {
                TableName { schema: schema.replace('-', "_"), table: table.replace('-', "_") }.fill_plain(&self.written)
            }
            Some(table) => table.fill_plain(&self.written),
            None if TableName::is_template(&self.written) => {
                return Err(PlanError::new(
                    "`{table}` and `{schema}` are for a sink whose input is a source with `tables`",
                )
                .hint("write the table's own name"));
            }
            None => self.written.clone(),
        };
        match self.kind {
            Some(CatalogKind::Hive) => tailrace_hive::iceberg::table_name(&filled),
            Some(CatalogKind::Rest) => {
                let is_name = |part: &str| !part.trim().is_empty() && !part.contains(char::is_control);
                if !filled.contains('.') || !filled.split('.').all(is_name) {
                    let error = PlanError::new(format_args!("`{filled}` is not the name of a table"));
                    return Err(error.hint("write `NAMESPACE.NAME`, such as `shop.orders`"));
                }
                Ok(filled)
            }
            None if purpose != Purpose::Reading && metadata_file::is_named(&filled) => {
                Err(PlanError::new("a metadata file is one version of a table, which can only be read")
                    .hint("name the table's folder, or its `catalog` and `table`"))
            }
            None if filled.trim_end_matches('/').is_empty() => Ok(filled),
            None => Ok(filled.trim_end_matches('/').to_owned()),
        }
    }
}
