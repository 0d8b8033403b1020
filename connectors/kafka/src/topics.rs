//! Questions about topics. They block.

use std::collections::HashMap;
use std::ffi::CString;
use std::ptr;
use std::time::Duration;

use futures::executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, NewTopic, OwnedResourceSpecifier, ResourceSpecifier, TopicReplication,
};
use rdkafka::bindings as c;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use tailrace_core::{Error, PlanError, Result};

use super::watch::{Watch, ask};

const LONGEST_NAME: usize = 249;
const TOPICS_A_REQUEST: usize = 100;
/// For a number of partitions or replicas.
pub(super) const BROKERS_DEFAULT: i32 = -1;

pub(super) fn check_name(name: &str) -> Result<(), PlanError> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_plain && (1..=LONGEST_NAME).contains(&name.len()) && name != "." && name != ".." {
        return Ok(());
    }
    Err(PlanError::new(format_args!("`{name:.300}` is not a topic's name"))
        .hint(format_args!("a name has up to {LONGEST_NAME} letters, digits, `.`, `_` and `-`")))
}

/// Whether a topic belongs to Kafka itself, or to tailrace.
pub(super) fn is_internal(name: &str) -> bool {
    name.starts_with("__") || name.starts_with(TOPIC_PREFIX) || name == EPOCH_TOPIC
}

/// How many partitions a topic has, if it exists.
pub(super) fn partitions(consumer: &BaseConsumer<Watch>, topic: &str) -> Result<Option<i32>> {
    let what = format!("look up the topic `{topic}`");
    let metadata = ask(consumer, &what, |timeout| consumer.fetch_metadata(Some(topic), timeout))?;
    let Some(found) = metadata.topics().first() else { return Ok(None) };
    match found.error().map(Code::from) {
        None => Ok(Some(found.partitions().len() as i32)),
        Some(Code::UnknownTopicOrPartition) => Ok(None),
        Some(code) => Err(consumer.context().failure(what, code, code)),
    }
}

/// Every topic that the client may see, with its number of partitions.
pub(super) fn all(consumer: &BaseConsumer<Watch>) -> Result<Vec<(String, i32)>> {
    let metadata = ask(consumer, "list the topics", |timeout| consumer.fetch_metadata(None, timeout))?;
    Ok(metadata.topics().iter().map(|topic| (topic.name().to_owned(), topic.partitions().len() as i32)).collect())
}

/// The id of each topic, which tells it from a former one of its name. Brokers before Kafka 2.8 give none.
pub(super) fn ids<'a>(consumer: &BaseConsumer<Watch>, topics: &[&'a str]) -> Result<HashMap<&'a str, String>> {
    let names = topics.iter().map(|topic| CString::new(*topic).map_err(Error::fatal)).collect::<Result<Vec<_>>>()?;
    let client = consumer.client().native_ptr();
    ask(consumer, "ask for the topics' ids", |timeout| {
        let (mut names, mut ids) = (Vec::from_iter(names.iter().map(|name| name.as_ptr())), HashMap::new());
        // SAFETY: the Rust interface lacks this call. The client lives, and the names are C strings. The request's
        // timeout makes the poll end with an event, which owns the descriptions; they are in the order of the names.
        let code = unsafe {
            let asked = c::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
            let options = c::rd_kafka_AdminOptions_new(client, c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
            c::rd_kafka_AdminOptions_set_request_timeout(options, timeout.as_millis() as i32, ptr::null_mut(), 0);
            let queue = c::rd_kafka_queue_new(client);
            c::rd_kafka_DescribeTopics(client, asked, options, queue);
            let (event, mut count) = (c::rd_kafka_queue_poll(queue, -1), 0);
            let code = Code::from(c::rd_kafka_event_error(event));
            if code == Code::NoError {
                let result = c::rd_kafka_event_DescribeTopics_result(event);
                let found = c::rd_kafka_DescribeTopics_result_topics(result, &mut count);
                for (at, topic) in topics.iter().enumerate().take(count).filter(|(at, _)| !(*found.add(*at)).is_null())
                {
                    let id = c::rd_kafka_TopicDescription_topic_id(*found.add(at));
                    match (c::rd_kafka_Uuid_most_significant_bits(id), c::rd_kafka_Uuid_least_significant_bits(id)) {
                        (0, 0) => {}
                        (high, low) => drop(ids.insert(*topic, format!("{high:016x}{low:016x}"))),
                    }
                }
            }
            c::rd_kafka_event_destroy(event);
            c::rd_kafka_queue_destroy(queue);
            c::rd_kafka_AdminOptions_destroy(options);
            c::rd_kafka_TopicCollection_destroy(asked);
            code
        };
        if code == Code::NoError { Ok(ids) } else { Err(KafkaError::MetadataFetch(code)) }
    })
}

fn options() -> AdminOptions {
    let timeout = Some(Duration::from_secs(20));
    AdminOptions::new().request_timeout(timeout).operation_timeout(timeout)
}

/// A topic's settings, each as its name and value.
pub(super) type Settings<'a> = &'a [(&'a str, &'a str)];

/// Those of `names` that do not exist. For many, one question about all topics is quicker than one about each.
pub(super) fn missing<'a>(consumer: &BaseConsumer<Watch>, names: &[&'a str]) -> Result<Vec<&'a str>> {
    if let [name] = names {
        return Ok(Vec::from_iter(partitions(consumer, name)?.is_none().then_some(*name)));
    }
    let found = HashMap::<_, _>::from_iter(all(consumer)?);
    Ok(names.iter().copied().filter(|name| found.get(*name).is_none_or(|count| *count == 0)).collect())
}

/// Makes topics, unless someone else just has, and gives the brokers a while to hear of them. Hosted services limit
/// what may be set, so the topics get the first of the `choices` that the brokers allow.
pub(super) fn create(
    admin: &AdminClient<Watch>,
    consumer: &BaseConsumer<Watch>,
    names: &[&str],
    partition_count: i32,
    choices: &[Settings<'_>],
) -> Result<()> {
    let (watch, what) = (admin.inner().context(), |name: &str| format!("create the topic `{name}`"));
    for names in names.chunks(TOPICS_A_REQUEST) {
        let mut refusal = None;
        for settings in choices {
            let topic = |name| NewTopic {
                config: settings.to_vec(),
                ..NewTopic::new(name, partition_count, TopicReplication::Fixed(BROKERS_DEFAULT))
            };
            let outcomes = block_on(admin.create_topics(&Vec::from_iter(names.iter().copied().map(topic)), &options()));
            let outcomes = outcomes.map_err(|error| watch.explain(what(names[0]), error))?;
            outcomes.iter().flatten().for_each(|name| tracing::info!("created the topic `{name}`"));
            refusal = outcomes.into_iter().filter_map(Result::err).find(|(_, code)| *code != Code::TopicAlreadyExists);
            if !matches!(refusal, Some((_, Code::PolicyViolation | Code::InvalidConfig))) {
                break;
            }
        }
        if let Some((name, code)) = refusal {
            return Err(watch.failure(what(&name), code, code));
        }
    }
    let mut unheard = names.to_vec();
    for _ in 0..200 {
        unheard = missing(consumer, &unheard)?;
        if unheard.is_empty() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Err(watch.failure(what(unheard[0]), Code::LeaderNotAvailable, "the brokers have not heard of it yet"))
}

/// Each topic's settings, which are none if the client may not see them.
pub(super) fn settings(admin: &AdminClient<Watch>, names: &[&str]) -> Result<Vec<HashMap<String, String>>> {
    let mut found = HashMap::new();
    for names in names.chunks(TOPICS_A_REQUEST) {
        let asked = Vec::from_iter(names.iter().map(|name| ResourceSpecifier::Topic(name)));
        let described = block_on(admin.describe_configs(&asked, &options()));
        if let Err(KafkaError::AdminOp(code @ (Code::OperationTimedOut | Code::BrokerTransportFailure))) = described {
            // Going on with the default limits would fail rows that the topic takes.
            let what = format!("read the settings of `{}`", names[0]);
            return Err(admin.inner().context().failure(what, code, code));
        }
        for resource in described.into_iter().flatten().flatten() {
            if let OwnedResourceSpecifier::Topic(name) = resource.specifier {
                let entries = resource.entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?)));
                found.insert(name, entries.collect());
            }
        }
    }
    Ok(names.iter().map(|name| found.remove(*name).unwrap_or_default()).collect())
}

/// The default of `epoch_topic`.
pub(super) const EPOCH_TOPIC: &str = "tailrace-epochs";
/// What the names of a cluster's topics and of its group begin with.
pub(super) const TOPIC_PREFIX: &str = "tailrace-cluster-";
