//! Avro schemas in a registry.

use arrow::datatypes::Fields;

use super::schema::{Library, Schema};
use crate::registry::{Language, Reference};

pub(super) type Registry = crate::registry::Registry<Schema>;

impl Language for Schema {
    const TYPE: &'static str = "AVRO";
    const NAME: &'static str = "Avro";

    fn from_registry(text: &str, imports: Vec<(Reference, String)>) -> Result<Self, String> {
        let mut library = Library::default();
        for (Reference { subject, version, .. }, text) in imports {
            library.add(&format!("{subject}/{version}"), text.as_bytes())?;
        }
        library.parse(text.as_bytes())
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn fields(&self) -> Option<Fields> {
        self.columns().ok()
    }
}
