//! Where a sink registers its schema, and whether a new version may follow the subject's last.

use arrow::datatypes::{DataType, Field, Fields};
use tailrace_core::convert::item_of;
use tailrace_core::schema::type_name;
use tailrace_core::{Error, Result, evolution};

use super::{Language, Reference, Registry};

pub(crate) struct Subject {
    pub name: String,
    pub versions: Versions,
}

/// Which new versions a sink registers, if the registry's own rules allow them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Versions {
    Any,
    /// Registries pass a decimal with another scale, whose digits a reader then takes in its own scale.
    SameScales,
    /// A key's bytes hold its schema's id, so no message with a new one would replace an earlier message.
    OnlyFirst,
}

impl Versions {
    /// `self` for columns that have changed by themselves. What a user has changed is left to the registry.
    pub fn if_evolved(self, columns: &arrow::datatypes::Schema) -> Self {
        if evolution::has_evolved(columns) { self } else { Self::Any }
    }
}

impl Subject {
    /// The id of `schema`. It is looked up first, which takes no right to write.
    pub async fn id<S: Language>(&self, registry: &Registry<S>, schema: &S, references: &[Reference]) -> Result<u32> {
        let request = S::request(schema.text(), references);
        let id = async {
            if let Some(known) = registry.look_up(&self.name, &request).await? {
                return Ok(known.id);
            }
            let mut changes = Changes::default();
            let latest = registry.latest(&self.name).await?;
            if let Some((before, after)) = latest.and_then(|(_, latest)| latest.fields()).zip(schema.fields()) {
                changes.of_fields("", &before, &after);
            }
            let refusal = match self.versions {
                Versions::OnlyFirst if !changes.words.is_empty() => {
                    let why = "the key's schema has changed, so no message would replace an earlier one of its key";
                    return Err(changes.explain(why, "Write to a new topic, with `--fresh`"));
                }
                Versions::SameScales if changes.has_rescaled => {
                    Error::fatal("a reader of the last version would misplace the point of a decimal")
                }
                _ => match registry.register(&self.name, &request).await? {
                    Ok(id) => return Ok(id),
                    Err(refusal) => refusal,
                },
            };
            let ways = "Keep the earlier columns and types with a query, or write to another topic or subject. A \
                        version that you register yourself, under another compatibility level, is used too";
            Err(changes.explain(refusal, ways))
        };
        id.await.map_err(|error| error.context(format_args!("the subject `{}`", self.name)))
    }
}

/// How one version's columns differ from the last's.
#[derive(Default)]
struct Changes {
    words: Vec<String>,
    has_rescaled: bool,
}

impl Changes {
    fn of_fields(&mut self, prefix: &str, before: &Fields, after: &Fields) {
        for new in after {
            let path = format!("{prefix}{}", new.name());
            match before.find(new.name()) {
                Some((_, old)) => self.of_field(&path, old, new),
                None if new.is_nullable() => self.words.push(format!("`{path}` is new")),
                None => self.words.push(format!("`{path}` is new and has no default")),
            }
        }
        let gone = before.iter().filter(|old| after.find(old.name()).is_none());
        self.words.extend(gone.map(|old| format!("`{prefix}{}` is gone", old.name())));
    }

    fn of_field(&mut self, path: &str, old: &Field, new: &Field) {
        match (old.data_type(), new.data_type()) {
            (DataType::Struct(old), DataType::Struct(new)) => self.of_fields(&format!("{path}."), old, new),
            (old, new) if let (Some(old), Some(new)) = (item_of(old), item_of(new)) => self.of_field(path, old, new),
            (old, new) if old != new => {
                self.has_rescaled |=
                    matches!((old, new), (DataType::Decimal128(_, a), DataType::Decimal128(_, b)) if a != b);
                self.words.push(format!("`{path}` went from {} to {}", type_name(old), type_name(new)));
            }
            _ => {}
        }
        match (old.is_nullable(), new.is_nullable()) {
            (false, true) => self.words.push(format!("`{path}` may now be null")),
            (true, false) => self.words.push(format!("`{path}` may no longer be null")),
            _ => {}
        }
    }

    fn explain(&self, why: impl std::fmt::Display, ways: &str) -> Error {
        match self.words.is_empty() {
            true => Error::fatal(why),
            false => Error::fatal(format_args!("{why}. Since its last version, {}. {ways}", self.words.join(", "))),
        }
    }
}
