//! The parts of Pulsar's binary protocol that the source and the sink use. Decoding skips all other fields and commands.

mod consumer;
mod message;
mod producer;
mod session;

pub(crate) use consumer::*;
pub(crate) use message::*;
pub(crate) use producer::*;
pub(crate) use session::*;

/// Each command's number is both its type and the tag of its body.
macro_rules! commands {
    ($tags:literal: $($number:literal $name:ident($body:ty)),* $(,)?) => {
        #[derive(prost::Message)]
        pub(crate) struct Envelope {
            #[prost(int32, required, tag = "1")]
            pub kind: i32,
            #[prost(oneof = "Command", tags = $tags)]
            pub command: Option<Command>,
        }

        #[derive(prost::Oneof)]
        pub(crate) enum Command {
            $(#[prost(message, tag = $number)] $name($body)),*
        }

        impl From<Command> for Envelope {
            fn from(command: Command) -> Self {
                let kind = match command {
                    $(Command::$name(_) => $number),*
                };
                Self { kind, command: Some(command) }
            }
        }
    };
}

commands! {
    "2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 21, 22, 23, 24, 28, 29, 30":
    2 Connect(Connect),
    3 Connected(Connected),
    4 Subscribe(Subscribe),
    5 Producer(Producer),
    6 Send(Publish),
    7 SendReceipt(Receipt),
    8 SendError(SendError),
    9 Message(Delivery),
    10 Ack(Ack),
    11 Flow(Flow),
    12 Unsubscribe(Handle),
    13 Success(Success),
    14 Error(Refusal),
    15 CloseProducer(Handle),
    16 CloseConsumer(Handle),
    17 ProducerSuccess(ProducerSuccess),
    18 Ping(Empty),
    19 Pong(Empty),
    21 Partitions(Partitions),
    22 PartitionsResponse(PartitionsResponse),
    23 Lookup(Lookup),
    24 LookupResponse(LookupResponse),
    28 Seek(Seek),
    29 LastMessageId(Handle),
    30 LastMessageIdResponse(LastMessageIdResponse),
}

impl Command {
    /// The id of the request that it answers.
    pub fn answered_request(&self) -> Option<u64> {
        match self {
            Self::Success(Success { request_id })
            | Self::Error(Refusal { request_id, .. })
            | Self::ProducerSuccess(ProducerSuccess { request_id, .. })
            | Self::PartitionsResponse(PartitionsResponse { request_id, .. })
            | Self::LookupResponse(LookupResponse { request_id, .. })
            | Self::LastMessageIdResponse(LastMessageIdResponse { request_id, .. }) => Some(*request_id),
            _ => None,
        }
    }
}
