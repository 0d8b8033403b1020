//! Types that a schema names and another defines: a file beside it, or a reference in a registry.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use super::parse::json;
use super::{Schema, defined_name, namespace_of, unqualified};

/// The definitions in some schemas, by full name, each with the name of the schema that holds it.
#[derive(Default)]
pub(in crate::avro) struct Library(HashMap<String, Vec<(String, Value)>>);

impl Library {
    pub fn add(&mut self, origin: &str, text: &[u8]) -> Result<(), String> {
        self.collect(origin, &json(text)?, "");
        Ok(())
    }

    /// A schema that may name the types in here.
    pub fn parse(&self, text: &[u8]) -> Result<Schema, String> {
        Schema::of_json(json(text)?, &mut |name| self.find(name))
    }

    fn collect(&mut self, origin: &str, json: &Value, namespace: &str) {
        let name = defined_name(json, namespace);
        if let Some(name) = &name {
            // It will stand within another namespace.
            let mut definition = json.clone();
            (definition["name"], definition["namespace"]) = (unqualified(name).into(), namespace_of(name).into());
            self.0.entry(name.clone()).or_default().push((origin.to_owned(), definition));
        }
        let inner = ["type", "fields", "items", "values"].into_iter().filter_map(|key| json.get(key));
        for inner in inner.chain(json.as_array().into_iter().flatten()) {
            self.collect(origin, inner, name.as_deref().map_or(namespace, namespace_of));
        }
    }

    /// Where definitions differ, the file that is named for the type wins.
    fn find(&self, name: &str) -> Result<Option<Value>, String> {
        let Some(all @ [(first, definition), ..]) = self.0.get(name).map(Vec::as_slice) else { return Ok(None) };
        let named = |stem: &str| all.iter().find(|(origin, _)| origin.eq_ignore_ascii_case(&format!("{stem}.avsc")));
        match (named(name).or_else(|| named(unqualified(name))), all.iter().find(|(_, other)| other != definition)) {
            (Some((_, definition)), _) => Ok(Some(definition.clone())),
            (None, None) => Ok(Some(definition.clone())),
            (None, Some((other, _))) => Err(format!(
                "`{first}` and `{other}` both define `{name}`, and differ: put the one that is meant in `{name}.avsc`"
            )),
        }
    }

    /// The other `.avsc` files in the folder of `path`. One that is broken matters only if a type is then missing.
    fn beside(path: &Path, broken: &mut Vec<String>) -> Self {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut files: Vec<_> = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|at| at.path()).collect();
        files.retain(|file| file.extension().is_some_and(|end| end == "avsc") && file.file_name() != path.file_name());
        files.sort();
        let mut library = Self::default();
        for file in files {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let text = std::fs::read(&file).map_err(|error| error.to_string());
            if let Err(reason) = text.and_then(|text| library.add(&name, &text)) {
                broken.push(format!("; `{name}` was passed over, since {reason}"));
            }
        }
        library
    }
}

impl Schema {
    /// Reads an `.avsc` file, which may name the types of those beside it.
    pub fn load(path: &Path) -> Result<Self, String> {
        let text = std::fs::read(path).map_err(|error| error.to_string())?;
        let (mut library, mut broken) = (None, Vec::new());
        let mut find = |name: &str| library.get_or_insert_with(|| Library::beside(path, &mut broken)).find(name);
        let schema = Self::of_json(json(&text)?, &mut find).map_err(|reason| reason + &broken.concat())?;
        schema.check_defaults().map(|()| schema)
    }
}
