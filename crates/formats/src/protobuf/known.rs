//! The well-known messages that stand for one value.

use std::ops::RangeInclusive;

use prost_reflect::{FieldDescriptor, MessageDescriptor};

pub(super) const SECOND_NS: i64 = 1_000_000_000;
/// The years 1 to 9999.
pub(super) const TIMESTAMP_SECONDS: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;
/// 10,000 years either way.
pub(super) const DURATION_SECONDS: RangeInclusive<i64> = -315_576_000_000..=315_576_000_000;
/// The column of a `Duration`, in seconds.
pub(super) const DURATION: arrow::datatypes::DataType = arrow::datatypes::DataType::Decimal128(21, 9);

pub(super) enum Known {
    Timestamp,
    Duration,
    Date,
    TimeOfDay,
    /// Confluent's: the digits as a two's complement number, and a scale.
    Decimal,
    /// A message of this one field.
    Wrapper(FieldDescriptor),
}

impl Known {
    pub fn of(message: &MessageDescriptor) -> Option<Self> {
        Some(match (message.package_name(), message.name()) {
            ("google.protobuf", "Timestamp") => Self::Timestamp,
            ("google.protobuf", "Duration") => Self::Duration,
            ("google.type", "Date") => Self::Date,
            ("google.type", "TimeOfDay") => Self::TimeOfDay,
            ("confluent.type", "Decimal") => Self::Decimal,
            ("google.type", "Decimal")
            | (
                "google.protobuf",
                "BoolValue" | "BytesValue" | "DoubleValue" | "FloatValue" | "Int32Value" | "Int64Value" | "StringValue"
                | "UInt32Value" | "UInt64Value",
            ) => Self::Wrapper(message.get_field(1).filter(|it| it.kind().as_message().is_none() && !it.is_list())?),
            _ => return None,
        })
    }
}

/// Whether the message stands for a JSON value.
pub(super) fn is_json(message: &MessageDescriptor) -> bool {
    matches!(message.full_name(), "google.protobuf.Struct" | "google.protobuf.Value" | "google.protobuf.ListValue")
}

/// Whether the JSON of the field's message is an object that holds it. Google's own messages have other forms.
pub(super) fn is_json_member(field: &FieldDescriptor) -> bool {
    field.parent_message().package_name() != "google.protobuf"
}
