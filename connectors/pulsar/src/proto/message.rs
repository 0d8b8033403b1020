//! What a broker stores with a payload. Text that a producer chooses is taken as bytes, since not every client checks it.

use bytes::Bytes;
use prost::Message;

/// That of an entry, which holds one message or a batch of them.
#[derive(Message)]
pub(crate) struct EntryMetadata {
    #[prost(bytes = "bytes", required, tag = "1")]
    pub producer: Bytes,
    #[prost(uint64, required, tag = "2")]
    pub sequence_id: u64,
    #[prost(uint64, required, tag = "3")]
    pub publish_ms: u64,
    #[prost(message, repeated, tag = "4")]
    pub properties: Vec<Property>,
    #[prost(bytes = "bytes", optional, tag = "6")]
    pub key: Option<Bytes>,
    #[prost(int32, optional, tag = "8")]
    pub compression: Option<i32>,
    #[prost(uint32, optional, tag = "9")]
    pub uncompressed_bytes: Option<u32>,
    /// Only a batch has it.
    #[prost(int32, optional, tag = "11")]
    pub batch_count: Option<i32>,
    #[prost(uint64, optional, tag = "12")]
    pub event_ms: Option<u64>,
    #[prost(bytes = "bytes", repeated, tag = "13")]
    pub encryption_keys: Vec<Bytes>,
    #[prost(bool, optional, tag = "17")]
    pub is_key_base64: Option<bool>,
    #[prost(bool, optional, tag = "25")]
    pub is_null: Option<bool>,
    #[prost(int32, optional, tag = "27")]
    pub chunk_count: Option<i32>,
}

/// That of a message in a batch.
#[derive(Message)]
pub(crate) struct MessageMetadata {
    #[prost(message, repeated, tag = "1")]
    pub properties: Vec<Property>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub key: Option<Bytes>,
    #[prost(int32, required, tag = "3")]
    pub payload_bytes: i32,
    #[prost(uint64, optional, tag = "5")]
    pub event_ms: Option<u64>,
    #[prost(bool, optional, tag = "6")]
    pub is_key_base64: Option<bool>,
    #[prost(bool, optional, tag = "9")]
    pub is_null: Option<bool>,
}

#[derive(Message)]
pub(crate) struct Property {
    #[prost(bytes = "bytes", required, tag = "1")]
    pub name: Bytes,
    #[prost(bytes = "bytes", required, tag = "2")]
    pub value: Bytes,
}
