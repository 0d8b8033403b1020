//! `--option a.b.c=VALUE`: one value set from the command line, as if the file said so.

use tailrace_core::PlanError;

use super::PipelineFile;
use super::mistake::Mistake;
use super::tree::{Content, Entries, Entry, Place, Tree};
use super::yaml::MAX_DEPTH;

impl PipelineFile {
    pub(super) fn set_option(&mut self, root: &mut Entries, path: &str, value: &str) -> Result<(), Mistake> {
        let whole = self.texts.add("--option".to_owned(), format!("{path}={value}"));
        let part = |start: usize, length: usize| Place { text: whole.text, bytes: start..start + length };
        let keys: Vec<&str> = path.split('.').collect();
        if keys.len() > MAX_DEPTH {
            return Err(Mistake::new(&whole, format_args!("values may nest {MAX_DEPTH} deep at most")));
        }

        let mut top = Tree { place: whole.clone(), content: Content::Map(std::mem::take(root)) };
        let (mut tree, mut start, mut parent) = (&mut top, 0, "");
        for (depth, key) in keys.iter().copied().enumerate() {
            let place = part(start, key.len());
            let is_operator = depth == 1 && ["sources", "tables", "functions", "processors", "sinks"].contains(&parent);
            let is_typed = keys.get(2).is_some_and(|option| ["type", "use"].contains(option));
            if let Some(operators) = tree.entries_mut().filter(|_| is_operator && !is_typed)
                && !operators.contains_key(key)
            {
                let error = PlanError::new(format_args!("`{parent}` has no `{key}`")).suggest(key, operators.keys());
                return Err(Mistake::of(error, Some(&place)));
            }
            tree = child(tree, parent, key, place)?;
            (start, parent) = (start + key.len() + 1, key);
        }
        // Variables are filled later, and the shell has had its turn with this value.
        let content = Content::Scalar { text: value.replace("${", "$${"), bare: false };
        *tree = Tree { place: part(start, value.len()), content };
        *root = top.entries_mut().map(std::mem::take).unwrap_or_default();
        Ok(())
    }
}

/// The value under `key` in `tree`, which is made if it is missing. `parent` is the key of `tree` itself.
fn child<'a>(tree: &'a mut Tree, parent: &str, key: &str, place: Place) -> Result<&'a mut Tree, Mistake> {
    match tree.content {
        Content::Nothing => tree.content = Content::Map(Entries::new()),
        // `format: csv` is short for `format: {type: csv}`.
        Content::Scalar { .. } if parent == "format" => {
            let entry = Entry { key: tree.place.clone(), value: tree.clone() };
            tree.content = Content::Map(Entries::from([("type".to_owned(), entry)]));
        }
        _ => {}
    }
    let missing = Mistake::new(&place, format_args!("`{parent}` has no part `{key}`"));
    match &mut tree.content {
        Content::Map(entries) => {
            let value = Tree { place: place.clone(), content: Content::Nothing };
            Ok(&mut entries.entry(key.to_owned()).or_insert(Entry { key: place, value }).value)
        }
        Content::List(items) => key
            .parse()
            .ok()
            .and_then(|index: usize| items.get_mut(index))
            .ok_or_else(|| missing.hint("it is a list, whose items are numbered from 0")),
        _ => Err(missing.hint("it is a single value")),
    }
}
