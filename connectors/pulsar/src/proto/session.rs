//! Signing in, finding a topic's broker, and the answers that all requests share.

use prost::Message;

/// The version of the protocol. It has all that is used here.
pub(crate) const PROTOCOL_VERSION: i32 = 19;

/// The errors of a server that are told apart.
pub(crate) mod code {
    pub const AUTHENTICATION: i32 = 3;
    pub const AUTHORIZATION: i32 = 4;
    pub const UNSUPPORTED_VERSION: i32 = 10;
    pub const TOPIC_NOT_FOUND: i32 = 11;
    pub const SUBSCRIPTION_NOT_FOUND: i32 = 12;
    pub const TOPIC_TERMINATED: i32 = 15;
    pub const INVALID_TOPIC_NAME: i32 = 17;
    pub const INCOMPATIBLE_SCHEMA: i32 = 18;
    pub const NOT_ALLOWED: i32 = 22;
}

/// The outcomes of a lookup, besides failure.
pub(crate) const REDIRECT: i32 = 0;
pub(crate) const CONNECT: i32 = 1;

#[derive(Message)]
pub(crate) struct Connect {
    #[prost(string, required, tag = "1")]
    pub client_version: String,
    #[prost(string, optional, tag = "3")]
    pub credentials: Option<String>,
    #[prost(int32, required, tag = "4")]
    pub protocol_version: i32,
    #[prost(string, optional, tag = "5")]
    pub auth_method: Option<String>,
    #[prost(string, optional, tag = "6")]
    pub proxy_to_broker: Option<String>,
}

#[derive(Message)]
pub(crate) struct Connected {
    #[prost(int32, optional, tag = "3")]
    pub max_message_bytes: Option<i32>,
}

#[derive(Message)]
pub(crate) struct Empty {}

/// A request about one consumer or producer.
#[derive(Message)]
pub(crate) struct Handle {
    #[prost(uint64, required, tag = "1")]
    pub id: u64,
    #[prost(uint64, required, tag = "2")]
    pub request_id: u64,
}

#[derive(Message)]
pub(crate) struct Success {
    #[prost(uint64, required, tag = "1")]
    pub request_id: u64,
}

#[derive(Message)]
pub(crate) struct Refusal {
    #[prost(uint64, required, tag = "1")]
    pub request_id: u64,
    #[prost(int32, required, tag = "2")]
    pub code: i32,
    #[prost(string, required, tag = "3")]
    pub message: String,
}

#[derive(Message)]
pub(crate) struct Partitions {
    #[prost(string, required, tag = "1")]
    pub topic: String,
    #[prost(uint64, required, tag = "2")]
    pub request_id: u64,
    #[prost(bool, required, tag = "6")]
    pub may_create: bool,
}

#[derive(Message)]
pub(crate) struct PartitionsResponse {
    /// It is 0 for a topic that is not partitioned.
    #[prost(uint32, optional, tag = "1")]
    pub count: Option<u32>,
    #[prost(uint64, required, tag = "2")]
    pub request_id: u64,
    #[prost(int32, optional, tag = "4")]
    pub code: Option<i32>,
    #[prost(string, optional, tag = "5")]
    pub message: Option<String>,
}

#[derive(Message)]
pub(crate) struct Lookup {
    #[prost(string, required, tag = "1")]
    pub topic: String,
    #[prost(uint64, required, tag = "2")]
    pub request_id: u64,
    #[prost(bool, required, tag = "3")]
    pub is_authoritative: bool,
}

#[derive(Message)]
pub(crate) struct LookupResponse {
    #[prost(string, optional, tag = "1")]
    pub url: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub tls_url: Option<String>,
    #[prost(int32, optional, tag = "3")]
    pub outcome: Option<i32>,
    #[prost(uint64, required, tag = "4")]
    pub request_id: u64,
    #[prost(bool, optional, tag = "5")]
    pub is_authoritative: Option<bool>,
    #[prost(int32, optional, tag = "6")]
    pub code: Option<i32>,
    #[prost(string, optional, tag = "7")]
    pub message: Option<String>,
    #[prost(bool, optional, tag = "8")]
    pub is_proxied: Option<bool>,
}
