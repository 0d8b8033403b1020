//! A table with no catalog, laid out as Spark's Hadoop tables are.
//!
//! Its current metadata is the `metadata/vN.metadata.json` with the highest N, and a commit creates the next of those.
//! `metadata/version-hint.text` holds N for readers that do not list the folder. It is written after the commit, so a
//! crash leaves it behind, until a writer next loads the table.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tailrace_core::{Error, Result};

use super::metadata_file::{self, GZIP, OLD_GZIP, PLAIN};
use super::{Address, Backend, Purpose, Table, Version};
use crate::spec::metadata::{NewTable, TableMetadata};
use crate::spec::update::Update;
use crate::storage::{Location, Storage};

const HINT: &str = "version-hint.text";

pub struct PathCatalog {
    /// Where relative paths start.
    pub base: PathBuf,
    pub storage: Storage,
}

/// N, of a file named `vN.metadata.json`.
fn number(url: &str) -> Option<u64> {
    let name = metadata_file::name(url).strip_prefix('v')?;
    let digits = [GZIP, OLD_GZIP, PLAIN].iter().find_map(|ending| name.strip_suffix(ending))?;
    digits.parse::<u32>().ok().filter(|number| number.to_string() == digits).map(u64::from)
}

/// A table's `metadata` folder.
struct Folder<'a> {
    storage: &'a Storage,
    root: String,
}

impl Folder<'_> {
    fn url(&self, name: &str) -> String {
        format!("{}/metadata/{name}", self.root)
    }

    async fn hint(&self) -> Result<Option<u64>> {
        let bytes = self.storage.find(&self.url(HINT)).await?.unwrap_or_default();
        Ok(str::from_utf8(&bytes).ok().and_then(|text| text.trim().parse::<u32>().ok()).map(u64::from))
    }

    /// Another writer's hint may be overwritten by this older one, so it goes on until no newer version exists.
    async fn write_hint(&self, mut number: u64) -> Result<()> {
        loop {
            self.storage.put(&self.url(HINT), number.to_string().into()).await?;
            match self.newest_after(number).await? {
                Some((newer, _)) => number = newer,
                None => return Ok(()),
            }
        }
    }

    async fn find(&self, number: u64) -> Result<Option<Version>> {
        let [plain, gzip] = [PLAIN, GZIP].map(|ending| self.url(&format!("v{number}{ending}")));
        let (plain, gzip) = futures::try_join!(self.version(plain), self.version(gzip))?;
        Ok(plain.or(gzip))
    }

    async fn version(&self, file: String) -> Result<Option<Version>> {
        Ok(self.storage.tag(&file).await?.map(|tag| Version { file, tag: Some(tag), token: None }))
    }

    async fn newest_after(&self, mut number: u64) -> Result<Option<(u64, Version)>> {
        let mut newest = None;
        while let Some(version) = self.find(number + 1).await? {
            number += 1;
            newest = Some((number, version));
        }
        Ok(newest)
    }

    /// The newest version, found without a listing. It is `None` if the files that lead there are gone.
    async fn follow(&self, known: &Version, hint: Option<u64>) -> Result<Option<Version>> {
        let own = number(&known.file).unwrap_or_default();
        let start = hint.unwrap_or_default().max(own);
        if let Some((_, newest)) = self.newest_after(start).await? {
            return Ok(Some(newest));
        }
        // Old versions are deleted the oldest first. So if this one is still here, the next was not deleted either.
        if start == own { self.version(known.file.clone()).await } else { self.find(start).await }
    }

    /// The file of the newest version.
    async fn list(&self, purpose: Purpose) -> Result<Option<String>> {
        let folder = format!("{}/metadata", self.root);
        let names = self.storage.list(&folder, "v").await?;
        if let Some(newest) = names.iter().filter(|name| number(name).is_some()).max_by_key(|name| number(name)) {
            for draft in names.iter().filter(|name| purpose == Purpose::Writing && is_draft(name)) {
                self.storage.delete(&self.url(draft)).await?;
            }
            return Ok(Some(self.url(newest)));
        }
        let names = self.storage.list(&folder, "").await?;
        match names.iter().filter(|name| metadata_file::is_named(name)).max() {
            None => Ok(None),
            // It has just been created.
            Some(name) if number(name).is_some() => Ok(Some(self.url(name))),
            Some(name) => Err(Error::fatal(format_args!(
                "{} holds a table that a catalog manages, and only the catalog knows its current metadata. Name it by \
                 `catalog` and `table`, or read one version of it by a path such as {}",
                self.root,
                self.url(name)
            ))),
        }
    }

    /// `None` if that version has been deleted since.
    async fn open(&self, address: &Address, version: Version, purpose: Purpose) -> Result<Option<Table>> {
        let Some(metadata) = metadata_file::read(self.storage, &version.file).await? else { return Ok(None) };
        let storage = match Location::is_same(&metadata.location, &self.root) {
            true => self.storage.clone(),
            false => self.storage.moved(&metadata.location, &self.root),
        };
        if purpose != Purpose::Reading {
            storage.check_writable()?;
        }
        Ok(Some(Table { address: address.clone(), metadata: metadata.into(), storage, version: version.into() }))
    }

    async fn fix_hint(&self, hint: Option<u64>, table: &Table, purpose: Purpose) -> Result<()> {
        match number(&table.version.file).filter(|number| purpose == Purpose::Writing && hint != Some(*number)) {
            Some(number) => self.write_hint(number).await,
            None => Ok(()),
        }
    }

    /// `None` if that version exists.
    async fn publish(&self, address: &Address, number: u64, metadata: TableMetadata) -> Result<Option<Table>> {
        let (ending, bytes) = metadata_file::encode(&metadata)?;
        let file = self.url(&format!("v{number}{ending}"));
        if !self.storage.create(&file, bytes).await? {
            return Ok(None);
        }
        let version = Arc::new(Version { tag: self.storage.tag(&file).await?, file, token: None });
        Ok(Some(Table { address: address.clone(), metadata: metadata.into(), storage: self.storage.clone(), version }))
    }
}

/// Whether it is what a crash left of a version or a hint.
fn is_draft(name: &str) -> bool {
    let meant = name.strip_suffix(".tmp").and_then(|name| name.rsplit_once('.'));
    meant.is_some_and(|(name, _)| name == HINT || number(name).is_some())
}

impl PathCatalog {
    fn folder(&self, address: &Address) -> Result<Folder<'_>> {
        Ok(Folder { storage: &self.storage, root: Location::resolve(&self.base, &address.0)?.to_string() })
    }

    /// One version, by the path of its file. Its table may keep its metadata apart from its data, so the table counts
    /// as moved only if this file is not where the table writes them.
    async fn load_file(&self, address: &Address) -> Result<Option<Table>> {
        let file = Location::resolve(&self.base, &address.0)?.to_string();
        let Some(metadata) = metadata_file::read(&self.storage, &file).await? else { return Ok(None) };
        let root = metadata_file::folder(&file).strip_suffix("/metadata");
        let storage = match root.filter(|_| metadata.property("write.metadata.path").is_none()) {
            Some(root) if !Location::is_same(root, &metadata.location) => self.storage.moved(&metadata.location, root),
            _ => self.storage.clone(),
        };
        let version = Arc::new(Version { file, tag: None, token: None });
        Ok(Some(Table { address: address.clone(), metadata: metadata.into(), storage, version }))
    }
}

#[async_trait]
impl Backend for PathCatalog {
    fn claim(&self, address: &Address) -> String {
        self.folder(address).map_or_else(|_| address.to_string(), |folder| folder.root)
    }

    async fn load(&self, address: &Address, purpose: Purpose) -> Result<Option<Table>> {
        if metadata_file::is_named(&address.0) {
            return self.load_file(address).await;
        }
        let folder = self.folder(address)?;
        let mut missed = None;
        loop {
            let hint = folder.hint().await?;
            let Some(file) = folder.list(purpose).await? else { return Ok(None) };
            if missed.replace(file.clone()).is_some_and(|missed| missed == file) {
                return Err(Error::fatal(format_args!("{file} is listed, but cannot be opened")));
            }
            let Some(version) = folder.version(file).await? else { continue };
            let Some(table) = folder.open(address, version, purpose).await? else { continue };
            folder.fix_hint(hint, &table, purpose).await?;
            return Ok(Some(table));
        }
    }

    async fn reload(&self, known: &Table, purpose: Purpose) -> Result<Option<Table>> {
        if metadata_file::is_named(&known.address.0) {
            return Ok(Some(known.clone()));
        }
        let folder = self.folder(&known.address)?;
        let hint = folder.hint().await?;
        let table = match folder.follow(&known.version, hint).await? {
            Some(version) if version == *known.version => Some(known.clone()),
            // The folder holds another table by now, whose newest version may be any.
            Some(version) if version.file == known.version.file => None,
            Some(version) => folder.open(&known.address, version, purpose).await?,
            None => None,
        };
        let Some(table) = table else { return self.load(&known.address, purpose).await };
        folder.fix_hint(hint, &table, purpose).await?;
        Ok(Some(table))
    }

    async fn create(&self, address: &Address, new: NewTable) -> Result<Option<Table>> {
        let folder = self.folder(address)?;
        if folder.list(Purpose::Reading).await?.is_some() {
            return Ok(None);
        }
        let Some(table) = folder.publish(address, 1, TableMetadata::new(&folder.root, new)).await? else {
            return Ok(None);
        };
        folder.write_hint(1).await?;
        Ok(Some(table))
    }

    async fn commit(&self, base: &Table, updates: &[Update]) -> Result<Option<Table>> {
        let folder = self.folder(&base.address)?;
        // The next name may be free because that version is so old that it was deleted.
        if folder.follow(&base.version, folder.hint().await?).await?.as_ref() != Some(&base.version) {
            return Ok(None);
        }
        let next = number(&base.version.file).unwrap_or_default() + 1;
        let (metadata, old_files) = metadata_file::advance(&base.metadata, &base.version.file, updates);
        let Some(table) = folder.publish(&base.address, next, metadata).await? else { return Ok(None) };
        if folder.hint().await?.is_none_or(|hint| hint < next) {
            folder.write_hint(next).await?;
        } else if self.storage.tag(&base.version.file).await?.is_none() {
            // This process stalled. Others either built on its version, or had made and deleted one of that number.
            return Err(Error::unavailable(format_args!("other writers overtook a commit to {}", folder.root)));
        }
        metadata_file::delete(&self.storage, &old_files).await;
        Ok(Some(table))
    }
}
