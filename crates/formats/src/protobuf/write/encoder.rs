//! Settles which message is written, and puts its header before each record.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, StructArray};
use arrow::datatypes::SchemaRef;
use prost_reflect::{FileDescriptor, MessageDescriptor};
use tailrace_core::format::{Encoder, Encoding};
use tailrace_core::{Error, ErrorKind, PlanError, Result, Target, async_trait};

use super::{fields, target};
use crate::protobuf::header::Header;
use crate::protobuf::options::Settings;
use crate::protobuf::schema::{ROW, Schema, is_built_in};
use crate::protobuf::wire::{Flaw, put_sized};
use crate::registry::{Reference, Registry, Subject, Versions};

pub(in crate::protobuf) struct ProtobufEncoder {
    settings: Arc<Settings>,
    columns: SchemaRef,
    subject: Subject,
    /// With a registry, it is made before the first record.
    records: Option<Records>,
}

/// How rows become records of one message.
struct Records {
    message: MessageDescriptor,
    target: Target,
    header: Vec<u8>,
}

impl ProtobufEncoder {
    pub fn new(
        settings: &Arc<Settings>,
        columns: &SchemaRef,
        subject: Option<&str>,
        versions: Versions,
    ) -> Result<Self, PlanError> {
        let name = settings.message.as_deref().unwrap_or(ROW);
        let message = match (&settings.own, &settings.registry) {
            (Some((_, message)), _) => Some(message.clone()),
            (None, Some(registry)) if !registry.registers => None,
            (None, _) => Some(Schema::derive(columns.fields(), name, None)?.message(None)?),
        };
        let name = subject.or(message.as_ref().map(|message| message.full_name())).unwrap_or(name).to_owned();
        let records = message.map(|message| Records::new(message, columns, Vec::new())).transpose()?;
        let records = records.filter(|_| settings.registry.is_none());
        Ok(Self { settings: settings.clone(), columns: columns.clone(), subject: Subject { name, versions }, records })
    }
}

/// Finds or registers the schema to write with.
async fn registered(settings: &Settings, columns: &SchemaRef, subject: &Subject) -> Result<Records> {
    let registry = settings.registry.as_ref().ok_or_else(|| Error::fatal("the format has no `registry`"))?;
    let name = settings.message.as_deref();
    let failed = |error: PlanError| Error::fatal(error).context(format_args!("the subject `{}`", subject.name));
    let (id, schema, message) = match &settings.own {
        Some((schema, message)) => {
            let references = register_imports(registry, schema).await?;
            (subject.id(registry, schema, &references).await?, schema.clone(), message.clone())
        }
        None if registry.registers => {
            let latest = registry.latest(&subject.name).await?;
            let before = latest.and_then(|(_, it)| it.message(name).ok().or_else(|| it.file.messages().next()));
            let schema = Schema::derive(columns.fields(), name.unwrap_or(ROW), before.as_ref()).map_err(failed)?;
            let message = schema.message(None).map_err(failed)?;
            (subject.id(registry, &schema, &[]).await?, Arc::new(schema), message)
        }
        None => {
            let (id, schema) = registry.newest(&subject.name).await.map_err(|error| match error.kind() {
                ErrorKind::Unavailable => error,
                _ => failed(PlanError::new(format_args!("{error}: register a schema, or set `register: true`"))),
            })?;
            let message = schema.message(name).map_err(failed)?;
            (id, schema, message)
        }
    };
    let header = Header { id, indexes: schema.indexes_of(&message) };
    Records::new(message, columns, header.to_bytes()).map_err(failed)
}

/// The references to a schema's own imports, once they and theirs are in the registry.
async fn register_imports(registry: &Registry<Schema>, schema: &Schema) -> Result<Vec<Reference>> {
    let references = |file: &FileDescriptor, known: &HashMap<String, Reference>| {
        Vec::from_iter(file.dependencies().filter_map(|import| known.get(import.name()).cloned()))
    };
    let mut known = HashMap::new();
    // The compiler adds each file after those that it imports.
    for file in Vec::from_iter(schema.file.parent_pool().files()) {
        let name = file.name();
        if let Some(text) = schema.imports.get(name).filter(|_| !is_built_in(name)) {
            let reference = registry.import(name, text, &references(&file, &known)).await;
            known.insert(name.to_owned(), reference.map_err(|it| it.context(format_args!("the import `{name}`")))?);
        }
    }
    Ok(references(&schema.file, &known))
}

impl Records {
    fn new(message: MessageDescriptor, columns: &SchemaRef, header: Vec<u8>) -> Result<Self, PlanError> {
        let owner = format!("the message `{}`", message.name());
        Ok(Self { target: Target::new(columns, &target::fields(&message, columns.fields()), &owner)?, message, header })
    }

    fn encode(&self, rows: &RecordBatch, out: &mut Encoding) -> Result<()> {
        let fitted = self.target.fit(rows)?;
        let (array, is_delimited) = (StructArray::from(fitted.rows), out.take_line_ends());
        let put = fields::message(&self.message, &array, "")?;
        let (mut failed, mut next) = (fitted.failed.into_iter().peekable(), 0);
        for row in 0..rows.num_rows() {
            if let Some((_, error)) = failed.next_if(|(failed, _)| *failed == row) {
                out.record(|_| Err(error));
                continue;
            }
            let write = |out: &mut Vec<u8>| {
                out.extend_from_slice(&self.header);
                put(next, out)
            };
            out.record(|out| if is_delimited { put_sized(out, write) } else { write(out) }.map_err(Flaw::into_error));
            next += 1;
        }
        Ok(())
    }
}

#[async_trait]
impl Encoder for ProtobufEncoder {
    fn is_binary(&self) -> bool {
        self.settings.delimited == Some(false)
    }

    async fn encode(&mut self, rows: &RecordBatch, out: &mut Encoding) -> Result<()> {
        let records = match &mut self.records {
            Some(records) => records,
            none => none.insert(registered(&self.settings, &self.columns, &self.subject).await?),
        };
        records.encode(rows, out)
    }
}
