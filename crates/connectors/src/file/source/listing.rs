//! Which files `path` and `exclude` stand for.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use tailrace_core::{Error, PlanError, Result};

use super::position::Stamp;
use super::unreadable;

/// A file as it was when it was listed.
#[derive(Clone, Debug)]
pub(super) struct Listed {
    /// Its path as the user would write it in the pipeline file.
    pub name: Arc<str>,
    pub path: PathBuf,
    pub size_bytes: u64,
    pub stamp: Stamp,
}

pub(super) struct Selection {
    folder: PathBuf,
    path: String,
    exclude: Vec<Pattern>,
}

#[derive(Default)]
struct Walk {
    files: BTreeMap<Arc<str>, Listed>,
    /// Links can lead to a folder twice, or in a circle.
    folders: HashSet<PathBuf>,
}

impl Selection {
    pub fn new(folder: &Path, path: &str, exclude: &[String]) -> Result<Self, PlanError> {
        if path.is_empty() || path.contains("://") {
            let error = PlanError::new(format_args!("`{path}` is not a path on this machine"));
            return Err(error.hint("name a file, a folder or a glob").at("path"));
        }
        let glob = |text: &str| {
            Pattern::new(text).map_err(|error| {
                PlanError::new(format_args!("`{text}` is not a glob: {}", error.msg)).hint("a plain `[` is `[[]`")
            })
        };
        let folder = std::path::absolute(Path::new(".").join(folder)).map_err(PlanError::new)?;
        if !folder.join(path).exists() {
            glob(path).map_err(|error| error.at("path"))?;
        }
        let exclude = exclude.iter().map(|text| glob(text.trim_start_matches("./").trim_end_matches('/')));
        let exclude = exclude.collect::<Result<_, _>>().map_err(|error| error.at("exclude"))?;
        Ok(Self { folder, path: path.to_owned(), exclude })
    }

    /// The `path` option.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Whether there is a file of this name, selected or not.
    pub fn exists(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    /// Whether a file at this path would be listed, as far as names tell.
    pub fn would_list(&self, path: &Path) -> bool {
        let (name, own) = (self.name(path), self.name(&self.folder.join(&self.path)));
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let is_named = |path: &Path| {
            path == Path::new(&own) || Pattern::new(&own).is_ok_and(|glob| glob.matches_path_with(path, options))
        };
        let is_shown = |path: &Path| {
            path == Path::new(&own)
                || !(path.ends_with("..") || path.file_name().is_some_and(|name| is_hidden(&name.to_string_lossy())))
        };
        Path::new(&name).ancestors().take_while(|path| is_shown(path)).any(is_named) && !self.is_excluded(&name)
    }

    /// The files, by name, and never none.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let (mut walk, plain) = (Walk::default(), self.folder.join(&self.path));
        match fs::metadata(&plain) {
            Ok(metadata) if metadata.is_file() || metadata.is_dir() => self.visit(plain.clone(), &mut walk)?,
            Ok(_) => {
                let message = "is neither a file nor a folder: for a pipe, use the `stdin` source";
                return Err(Error::fatal(format_args!("`{}` {message}", self.path)));
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(unreadable(&self.path, error)),
            Err(_) => self.visit_matches(&mut walk)?,
        }
        if walk.files.is_empty() {
            let unless = if self.exclude.is_empty() { "" } else { " and is not in `exclude`" };
            let (path, plain) = (&self.path, plain.display());
            return Err(Error::fatal(format_args!("no file matches `{path}`{unless} (looked for {plain})")));
        }
        Ok(walk.files.into_values().collect())
    }

    fn visit_matches(&self, walk: &mut Walk) -> Result<()> {
        let pattern = Path::new(&Pattern::escape(&self.folder.to_string_lossy())).join(&self.path);
        // A name that would be passed over counts if the glob spells out its `.` or `_`.
        let spelled = self.path.split('/').filter(|part| is_hidden(part));
        let spelled: Vec<Pattern> = spelled.filter_map(|part| Pattern::new(part).ok()).collect();
        for found in glob::glob(&pattern.to_string_lossy()).map_err(|error| Error::fatal(error).context(&self.path))? {
            let path = found.map_err(|error| unreadable(&self.name(error.path()), error.error().kind().into()))?;
            let name = self.name(&path);
            if name.split('/').all(|part| !is_hidden(part) || spelled.iter().any(|glob| glob.matches(part))) {
                self.visit(path, walk)?;
            }
        }
        Ok(())
    }

    fn visit(&self, path: PathBuf, walk: &mut Walk) -> Result<()> {
        let name = self.name(&path);
        if self.is_excluded(&name) {
            return Ok(());
        }
        let failed = |error| unreadable(&name, error);
        let metadata: Metadata = match fs::metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                tracing::warn!("`{name}` is passed over: it is gone, or a link to nothing");
                return Ok(());
            }
            other => other.map_err(failed)?,
        };
        if metadata.is_file() {
            let file = Listed { name: name.into(), path, size_bytes: metadata.len(), stamp: Stamp::of(&metadata) };
            walk.files.insert(file.name.clone(), file);
        } else if metadata.is_dir() && walk.folders.insert(path.canonicalize().map_err(failed)?) {
            let entries = fs::read_dir(&path).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
            let mut entries: Vec<_> = entries.map_err(failed)?;
            entries.sort();
            for entry in entries.iter().filter(|entry| !is_hidden(&entry.to_string_lossy())) {
                self.visit(path.join(entry), walk)?;
            }
        }
        Ok(())
    }

    fn name(&self, path: &Path) -> String {
        let relative = path.strip_prefix(&self.folder).ok().filter(|_| Path::new(&self.path).is_relative());
        let name: PathBuf = relative.unwrap_or(path).components().filter(|part| *part != Component::CurDir).collect();
        // Names are keys, so two that are not UTF-8 must not become the same.
        name.into_os_string().into_string().unwrap_or_else(|raw| raw.as_encoded_bytes().escape_ascii().to_string())
    }

    /// Whether a glob matches any run of the name's parts: the file, a folder above it, or a path between them.
    fn is_excluded(&self, name: &str) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let slashes = || name.match_indices('/').map(|(at, _)| at);
        self.exclude.iter().any(|glob| {
            std::iter::once(0).chain(slashes().map(|at| at + 1)).any(|start| {
                let mut ends = slashes().chain([name.len()]).filter(|end| *end > start);
                ends.any(|end| glob.matches_with(&name[start..end], options))
            })
        })
    }
}

fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_'])
}
