//! Meets a message's fields with columns.

use arrow::datatypes::{DataType, Field, Fields};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use tailrace_core::convert::pair_of;
use tailrace_core::schema::{loose_name, type_name};
use tailrace_core::{Error, PlanError};

use super::json::Json;
use super::leaf::Leaf;
use super::step::{Absent, FieldStep, Message, Step};
use crate::node::child_path;
use crate::protobuf::known::is_json_member;
use crate::protobuf::options::Settings;
use crate::protobuf::wire::WireType;
use crate::values::Column;

pub(super) struct Planner {
    keeps_nanoseconds: bool,
    /// Whether the columns were named after fields, so that a name that differs slightly is another field's.
    is_inferred: bool,
    /// The first column that has no field, or a field that it cannot hold.
    problem: Option<PlanError>,
    /// The fields that have no column.
    pub unread: Vec<String>,
    /// The columns that have no field.
    pub unwritten: Vec<String>,
}

impl Planner {
    pub fn new(settings: &Settings, is_inferred: bool) -> Self {
        let keeps_nanoseconds = settings.keeps_nanoseconds;
        Self { keeps_nanoseconds, is_inferred, problem: None, unread: Vec::new(), unwritten: Vec::new() }
    }

    pub fn rows(&mut self, message: &MessageDescriptor, columns: &Fields) -> Step {
        Step::Message(self.message(message, columns, ""))
    }

    /// Fails unless each column that was planned has a field that it can hold.
    pub fn check(self) -> Result<(), PlanError> {
        self.problem.map_or(Ok(()), Err)
    }

    fn message(&mut self, message: &MessageDescriptor, columns: &Fields, path: &str) -> Message {
        let (mut slots, mut fields) = (Vec::new(), Vec::new());
        for (index, column) in columns.iter().enumerate().filter(|(_, column)| !column.data_type().is_null()) {
            let path = child_path(path, column.name());
            let null = if column.is_nullable() { Absent::Null } else { Absent::Fail(Column::required(&path)) };
            let Some(field) = self.find(message, column.name()) else {
                let names = Vec::from_iter(message.fields().map(|field| field.name().to_owned()));
                let error = PlanError::new(format_args!("the message `{}` has no field `{path}`", message.name()));
                self.problem.get_or_insert(error.suggest(column.name(), &names));
                self.unwritten.push(path.clone());
                let step = Step::Fail(Column::required(&path));
                fields.push(FieldStep { number: 0, slot: 0, column: index, absent: null, step, path });
                continue;
            };
            // A member of a `oneof` is unset by any later one, whether or not that has a column.
            let members = match field.containing_oneof() {
                Some(oneof) => Vec::from_iter(oneof.fields().map(|member| member.number())),
                None => vec![field.number()],
            };
            let slot = members.iter().copied().min().unwrap_or(field.number());
            slots.extend(members.into_iter().map(|number| (number, slot)));
            let has_default = field.field_descriptor_proto().default_value.is_some();
            let absent = match field.containing_oneof() {
                Some(_) => null,
                None if field.is_required() => {
                    Absent::Fail(Error::invalid(format_args!("the required field `{path}` is missing")))
                }
                None if has_default || !field.supports_presence() || message.is_map_entry() => Absent::Default,
                None => null,
            };
            let step = self.field(&field, column.data_type(), &path);
            fields.push(FieldStep { number: field.number(), slot, column: index, absent, step, path });
        }
        let unread = message.fields().filter(|field| self.is_inferred && columns.find(field.name()).is_none());
        self.unread.extend(unread.map(|field| child_path(path, field.name())));
        slots.sort_unstable();
        slots.dedup();
        fields.sort_by_key(|field| field.slot);
        Message { slots, fields }
    }

    /// The field of exactly this name, or else the only one that is loosely the same.
    fn find(&self, message: &MessageDescriptor, name: &str) -> Option<FieldDescriptor> {
        message.get_field_by_name(name).or_else(|| {
            let loose = loose_name(name);
            let mut alike = message.fields().filter(|field| !self.is_inferred && loose_name(field.name()) == loose);
            alike.next().filter(|_| alike.next().is_none())
        })
    }

    fn field(&mut self, field: &FieldDescriptor, column: &DataType, path: &str) -> Step {
        let within = format!("{path}[]");
        match (field.kind(), column) {
            _ if !field.is_list() && !field.is_map() => self.value(field, column, path),
            (Kind::Message(entry), _)
                if field.is_map()
                    && let Some((key, value)) = pair_of(column) =>
            {
                // Keys and values meet by position, since every program has its own names for them.
                let pair = entry.fields().zip([key, value]).map(|(own, to)| Field::clone(to).with_name(own.name()));
                Step::Map(Step::Message(self.message(&entry, &Fields::from_iter(pair), &within)).into())
            }
            (kind, DataType::List(item)) => {
                let packed = Some(kind.wire_type()).filter(|wire| *wire != WireType::LengthDelimited);
                Step::List { item: self.value(field, item.data_type(), &within).into(), packed }
            }
            (_, DataType::Utf8 | DataType::LargeUtf8) if is_json_member(field) => {
                Step::Json(Json::Repeated(field.clone()))
            }
            (kind, _) => self.mismatch(&format!("repeated {kind:?}"), column, path),
        }
    }

    /// The step for one of the field's values.
    fn value(&mut self, field: &FieldDescriptor, column: &DataType, path: &str) -> Step {
        match (field.kind(), column) {
            (Kind::Message(message), DataType::Struct(columns)) => Step::Message(self.message(&message, columns, path)),
            _ if let Some(leaf) = Leaf::new(field, column, self.keeps_nanoseconds) => Step::Leaf(leaf),
            (Kind::Message(message), DataType::Utf8 | DataType::LargeUtf8) => Step::Json(Json::Message(message)),
            (kind, _) => self.mismatch(&format!("{kind:?}"), column, path),
        }
    }

    fn mismatch(&mut self, field: &str, column: &DataType, path: &str) -> Step {
        let why = format!("the field `{path}` is {field}, which cannot be read as {}", type_name(column));
        self.problem.get_or_insert_with(|| PlanError::new(&why));
        Step::Fail(Error::invalid(why))
    }
}
