//! `include`: several files read as one.

use std::path::{Path, PathBuf};

use tailrace_core::PlanError;

use super::mistake::Mistake;
use super::tree::{Content, Entries, Place, Tree};
use super::{PipelineFile, texts, yaml};

/// The sections to which every file may add names.
const SHARED: [&str; 6] = ["components", "sources", "tables", "functions", "processors", "sinks"];
const MAX_DEPTH: usize = 32;

/// The files met so far, by their real paths.
#[derive(Default)]
pub(super) struct Included {
    open: Vec<PathBuf>,
    done: Vec<PathBuf>,
}

impl PipelineFile {
    /// The entries of the file at `path` and of those that it includes. `named` is where it was asked for.
    pub(super) fn include(
        &mut self,
        path: &Path,
        named: Option<&Place>,
        included: &mut Included,
    ) -> Result<Entries, Mistake> {
        let name = path.display();
        let refuse = |message: String| Mistake::of(PlanError::new(message), named);
        // A pipe has no real path, and a missing file is reported when it is read.
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if included.open.contains(&real) {
            return Err(refuse(format!("{name} includes itself, in a cycle")));
        }
        if included.open.len() > MAX_DEPTH {
            return Err(refuse(format!("includes may nest {MAX_DEPTH} deep at most")));
        }
        if included.done.contains(&real) {
            return Ok(Entries::new());
        }
        let text = texts::read(path).map_err(|error| Mistake::of(error, named))?;
        let whole = self.texts.add(name.to_string(), text);
        let root = yaml::parse(self.texts.at(&whole), &whole)?;
        let mut own = match root.content {
            Content::Map(entries) => entries,
            Content::Nothing => Entries::new(),
            _ => return Err(Mistake::new(&root.place, "a pipeline file is a map with `sources` and `sinks`")),
        };

        let files = match own.shift_remove("include").map(|entry| entry.value) {
            None | Some(Tree { content: Content::Nothing, .. }) => Vec::new(),
            Some(Tree { content: Content::List(files), .. }) => files,
            Some(file) => vec![file],
        };
        included.open.push(real);
        let mut all = Entries::new();
        for mut file in files {
            self.fill(&mut file)?;
            let relative = file.text().ok_or_else(|| Mistake::new(&file.place, "`include` takes paths of files"))?;
            let path = path.parent().unwrap_or(path).join(relative);
            add(&mut all, self.include(&path, Some(&file.place), included)?)?;
        }
        included.done.extend(included.open.pop());
        add(&mut all, own)?;
        Ok(all)
    }
}

/// Adds a later file's entries. Its settings win, its tests are added, and it may not name an operator again.
fn add(all: &mut Entries, later: Entries) -> Result<(), Mistake> {
    for (key, entry) in later {
        if let (TESTS, Some(Content::List(tests))) = (&*key, all.get_mut(&key).map(|tests| &mut tests.value.content))
            && let Content::List(more) = &entry.value.content
        {
            tests.extend_from_slice(more);
            continue;
        }
        let section = all.get_mut(&key).filter(|_| SHARED.contains(&key.as_str()));
        match (section.and_then(|section| section.value.entries_mut()), &entry.value.content) {
            (Some(_), Content::Nothing) => {}
            (Some(section), Content::Map(names)) => {
                for (name, entry) in names {
                    if let Some(first) = section.insert(name.clone(), entry.clone()) {
                        return Err(Mistake::repeated(name, &entry.key, &first.key));
                    }
                }
            }
            _ => drop(all.insert(key, entry)),
        }
    }
    Ok(())
}

/// The key of a pipeline's tests.
pub(crate) const TESTS: &str = "tests";
