//! The commands of a consumer.

use prost::Message;

pub(crate) const EXCLUSIVE: i32 = 0;
pub(crate) const CUMULATIVE: i32 = 1;

#[derive(Message)]
pub(crate) struct MessageId {
    #[prost(int64, required, tag = "1")]
    pub ledger: i64,
    #[prost(int64, required, tag = "2")]
    pub entry: i64,
    #[prost(int32, optional, tag = "4")]
    pub batch_index: Option<i32>,
}

#[derive(Message)]
pub(crate) struct Subscribe {
    #[prost(string, required, tag = "1")]
    pub topic: String,
    #[prost(string, required, tag = "2")]
    pub subscription: String,
    #[prost(int32, required, tag = "3")]
    pub kind: i32,
    #[prost(uint64, required, tag = "4")]
    pub consumer_id: u64,
    #[prost(uint64, required, tag = "5")]
    pub request_id: u64,
    #[prost(bool, required, tag = "8")]
    pub is_durable: bool,
    /// For a subscription that is not durable. With a `batch_index`, the entry itself is delivered too.
    #[prost(message, optional, tag = "9")]
    pub start_after: Option<MessageId>,
    /// An enum, in which 0 is the latest message and 1 the earliest.
    #[prost(bool, required, tag = "13")]
    pub starts_earliest: bool,
    #[prost(bool, required, tag = "15")]
    pub may_create: bool,
}

#[derive(Message)]
pub(crate) struct Delivery {
    #[prost(uint64, required, tag = "1")]
    pub consumer_id: u64,
    #[prost(message, required, tag = "2")]
    pub id: MessageId,
    /// If some messages of a batch are acknowledged, a bit for each, which is set for the others.
    #[prost(int64, repeated, tag = "4")]
    pub unacknowledged: Vec<i64>,
}

#[derive(Message)]
pub(crate) struct Ack {
    #[prost(uint64, required, tag = "1")]
    pub consumer_id: u64,
    #[prost(int32, required, tag = "2")]
    pub kind: i32,
    #[prost(message, required, tag = "3")]
    pub id: MessageId,
}

#[derive(Message)]
pub(crate) struct Flow {
    #[prost(uint64, required, tag = "1")]
    pub consumer_id: u64,
    #[prost(uint32, required, tag = "2")]
    pub permits: u32,
}

#[derive(Message)]
pub(crate) struct Seek {
    #[prost(uint64, required, tag = "1")]
    pub consumer_id: u64,
    #[prost(uint64, required, tag = "2")]
    pub request_id: u64,
    #[prost(message, required, tag = "3")]
    pub id: MessageId,
}

#[derive(Message)]
pub(crate) struct LastMessageIdResponse {
    #[prost(message, required, tag = "1")]
    pub last: MessageId,
    #[prost(uint64, required, tag = "2")]
    pub request_id: u64,
    /// The subscription has acknowledged all up to this.
    #[prost(message, optional, tag = "3")]
    pub acknowledged: Option<MessageId>,
}
