//! The connections of one source or sink, and how it finds the broker of each partition.
//!
//! When any connection is lost, or a broker gives a partition up, the whole client is dropped and made anew.

use std::collections::HashMap;
use std::sync::Arc;

use tailrace_core::{Error, ErrorKind, Result};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::connection::{Connection, Event, refusal, unexpected};
use crate::proto::{self, Command, Lookup, Partitions, code};
use crate::service::{Address, Service};

const MOST_REDIRECTS: usize = 20;

pub(crate) struct Client {
    service: Arc<Service>,
    /// The host of `url` that answered.
    address: Address,
    pub first: Arc<Connection>,
    brokers: HashMap<Address, Arc<Connection>>,
    sender: UnboundedSender<Event>,
    pub events: UnboundedReceiver<Event>,
}

impl Client {
    pub async fn connect(service: &Arc<Service>) -> Result<Self> {
        let ((sender, events), mut failure) = (mpsc::unbounded_channel(), None);
        for address in &service.addresses {
            match Connection::open(service, address, None, sender.clone()).await {
                Ok(first) => {
                    let (service, address, brokers) = (service.clone(), address.clone(), HashMap::new());
                    return Ok(Self { service, address, first, brokers, sender, events });
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => failure = Some(error),
                Err(error) => return Err(error),
            }
        }
        Err(failure.expect("a URL has a host"))
    }

    /// A connection to the broker that serves `partition`.
    pub async fn broker_of(&mut self, partition: &str) -> Result<Arc<Connection>> {
        let (mut asked, mut is_authoritative) = (self.first.clone(), false);
        for _ in 0..MOST_REDIRECTS {
            let lookup =
                |request_id| Command::Lookup(Lookup { topic: partition.to_owned(), request_id, is_authoritative });
            let Command::LookupResponse(answer) = asked.request(lookup).await? else { return Err(unexpected()) };
            if !matches!(answer.outcome, Some(proto::REDIRECT | proto::CONNECT)) {
                return Err(refusal(answer.code(), answer.message()));
            }
            let is_secure = self.service.is_secure();
            let Some(broker) = Address::parse(if is_secure { answer.tls_url() } else { answer.url() }, is_secure)
            else {
                return Err(Error::fatal("its broker advertises no address with the scheme of `url`"));
            };
            asked = self.connection(broker, answer.is_proxied()).await?;
            if answer.outcome == Some(proto::CONNECT) {
                return Ok(asked);
            }
            is_authoritative = answer.is_authoritative();
        }
        Err(Error::unavailable("the brokers do not agree on which of them serves it"))
    }

    async fn connection(&mut self, broker: Address, is_proxied: bool) -> Result<Arc<Connection>> {
        if let Some(connection) = self.brokers.get(&broker) {
            return Ok(connection.clone());
        }
        let (address, behind_proxy) = if is_proxied { (&self.address, Some(&broker)) } else { (&broker, None) };
        let connection = Connection::open(&self.service, address, behind_proxy, self.sender.clone()).await?;
        self.brokers.insert(broker, connection.clone());
        Ok(connection)
    }
}

/// How many partitions a topic has, which is 0 if it is not partitioned, or `None` if there is no such topic.
pub(crate) async fn count_partitions(connection: &Connection, topic: &str, may_create: bool) -> Result<Option<u32>> {
    let ask = |request_id| Command::Partitions(Partitions { topic: topic.to_owned(), request_id, may_create });
    let count = match connection.request(ask).await {
        Ok(Command::PartitionsResponse(answer)) => match answer.code {
            None => Ok(Some(answer.count())),
            Some(code::TOPIC_NOT_FOUND) => Ok(None),
            Some(code) => Err(refusal(code, answer.message())),
        },
        Ok(_) => Err(unexpected()),
        Err(error) => Err(error),
    };
    count.map_err(|error| error.context(format_args!("cannot look up `{topic}`")))
}
