//! A .proto file with its imports, compiled.

mod built_in;
mod columns;
mod derive;
mod files;

use std::collections::HashMap;
use std::path::Path;

use arrow::datatypes::Fields;
use prost_reflect::{FileDescriptor, Kind, MessageDescriptor};
use protox::Compiler;
use protox::file::{ChainFileResolver, FileResolver, GoogleFileResolver};
use tailrace_core::PlanError;

use crate::registry::{Language, Reference};
use built_in::BuiltIn;
pub(super) use built_in::is_built_in;
pub(super) use columns::columns;
pub(super) use derive::ROW;
use files::{Folders, InMemory, descriptor_in};

/// What a schema that has no file is called in errors.
const UNNAMED: &str = "(the schema)";

pub(super) struct Schema {
    pub file: FileDescriptor,
    text: String,
    /// The text of each import that was read from a file, by its name.
    pub imports: HashMap<String, String>,
}

impl Schema {
    /// `path` and `imports` start in `folder`.
    pub fn load(folder: &Path, path: &str, imports: &[String]) -> Result<Self, PlanError> {
        if path.contains([';', '\n']) {
            return Err(PlanError::new("expected the path of a .proto file, not its content"));
        }
        let failed = |why: String| PlanError::new(format_args!("cannot read the Protobuf schema `{path}`: {why}"));
        let text = files::read(&folder.join(path)).map_err(|error| failed(error.to_string()))?;
        let roots = imports.iter().map(Path::new).chain(Path::new(path).ancestors().skip(1));
        let folders = Folders(roots.map(|root| folder.join(root)).collect());
        let name = Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(UNNAMED);
        let mut schema = Self::compile(name, &text, folders.clone()).map_err(failed)?;
        for file in schema.file.parent_pool().files().filter(|file| file.name() != name) {
            if let Some(text) = folders.text(file.name()) {
                schema.imports.insert(file.name().to_owned(), text.map_err(|error| failed(error.to_string()))?);
            }
        }
        Ok(schema)
    }

    fn compile(name: &str, text: &str, imports: impl FileResolver + 'static) -> Result<Self, String> {
        let mut resolver = ChainFileResolver::new();
        resolver.add(InMemory(HashMap::from([(name.to_owned(), text.to_owned())])));
        resolver.add(GoogleFileResolver::new());
        resolver.add(imports);
        resolver.add(BuiltIn);
        let mut compiler = Compiler::with_file_resolver(resolver);
        // Only this form of the error has the line and the column.
        compiler.open_file(name).map_err(|error| format!("{error:?}"))?;
        let pool = compiler.descriptor_pool();
        if let Some(entry) = pool.all_messages().find(|message| message.is_map_entry() && !is_pair(message)) {
            return Err(format!("`{}` is not a valid entry of a map", entry.full_name()));
        }
        let file = pool.get_file_by_name(name).ok_or("it is empty")?;
        Ok(Self { file, text: text.to_owned(), imports: HashMap::new() })
    }

    /// The message of this name, or with no name, the only one.
    pub fn message(&self, name: Option<&str>) -> Result<MessageDescriptor, PlanError> {
        let own = self.file.parent_pool().all_messages().filter(|it| it.parent_file() == self.file);
        let own = Vec::from_iter(own.filter(|message| !message.is_map_entry()));
        let found = match name {
            Some(name) if let Some(exact) = own.iter().find(|it| it.full_name() == name) => vec![exact.clone()],
            Some(name) => own.iter().filter(|message| is_named(message, name)).cloned().collect(),
            None => self.file.messages().collect(),
        };
        match (&found[..], name) {
            ([only], _) => Ok(only.clone()),
            ([], None) => Err(PlanError::new("the schema has no message")),
            ([], Some(name)) => Err(PlanError::new(format_args!("the schema has no message `{name}`"))
                .suggest(name, own.iter().map(|message| message.name()))),
            (several, _) => {
                let names = Vec::from_iter(several.iter().take(20).map(|it| format!("`{}`", it.full_name())));
                Err(PlanError::new(format_args!("set `message` to one of the schema's: {}", names.join(", "))))
            }
        }
    }

    /// The message that a header names by these indexes.
    pub fn message_at(&self, indexes: &[usize]) -> Option<MessageDescriptor> {
        let find = |counts_entries: bool| {
            let (first, nested) = indexes.split_first()?;
            let found = nested.iter().try_fold(self.file.messages().nth(*first)?, |parent, index| {
                parent.child_messages().filter(|child| counts_entries || !child.is_map_entry()).nth(*index)
            });
            found.filter(|message| !message.is_map_entry())
        };
        // Some clients count as the other spelling of the schema would have them do.
        let counts_entries = self.spells_out_entries();
        find(counts_entries).or_else(|| find(!counts_entries))
    }

    /// The indexes of one of its messages.
    pub fn indexes_of(&self, message: &MessageDescriptor) -> Vec<usize> {
        let (mut indexes, siblings) = match message.parent_message() {
            Some(parent) => (self.indexes_of(&parent), Vec::from_iter(parent.child_messages())),
            None => (Vec::new(), self.file.messages().collect()),
        };
        let counts_entries = self.spells_out_entries();
        let before = siblings.iter().take_while(|sibling| *sibling != message);
        indexes.push(before.filter(|sibling| counts_entries || !sibling.is_map_entry()).count());
        indexes
    }

    /// Confluent's clients count the messages that the registered schema declares. A field of `map<K, V>` declares none,
    /// though a descriptor has one for its entries.
    fn spells_out_entries(&self) -> bool {
        self.text.contains("option map_entry") || descriptor_in(&self.text).is_some()
    }
}

/// Whether `name` is the message's full name, or the end of it.
pub(super) fn is_named(message: &MessageDescriptor, name: &str) -> bool {
    message.full_name().strip_suffix(name).is_some_and(|before| before.is_empty() || before.ends_with('.'))
}

/// A schema may declare the entry of a map by hand, and the library trusts it.
fn is_pair(entry: &MessageDescriptor) -> bool {
    let is_key = |kind| !matches!(kind, Kind::Message(_) | Kind::Enum(_) | Kind::Float | Kind::Double | Kind::Bytes);
    let is_single = |field: prost_reflect::FieldDescriptor| !field.is_list() && !field.is_map();
    entry.fields().map(|field| field.number()).eq([1, 2])
        && entry.fields().all(is_single)
        && is_key(entry.map_entry_key_field().kind())
}

impl Language for Schema {
    const TYPE: &'static str = "PROTOBUF";
    const NAME: &'static str = "Protobuf";

    fn from_registry(text: &str, imports: Vec<(Reference, String)>) -> Result<Self, String> {
        let mut files = HashMap::<String, (i64, String)>::new();
        // Two imports may refer to different versions of a third, and the newer has the fields of both.
        for (Reference { name, version, .. }, text) in imports {
            if files.get(&name).is_none_or(|(known, _)| *known < version) {
                files.insert(name, (version, text));
            }
        }
        Self::compile(UNNAMED, text, InMemory(files.into_iter().map(|(name, (_, text))| (name, text)).collect()))
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn fields(&self) -> Option<Fields> {
        columns(&self.file.messages().next()?, true).ok()
    }
}
