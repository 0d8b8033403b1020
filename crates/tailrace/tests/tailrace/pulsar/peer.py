"""Apache's own client. Each line of standard input is a call as JSON, which gets one line in answer."""

import json
import os
import sys
from importlib import import_module
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

pulsar = import_module("pulsar")
url, admin_url, token = sys.argv[1:]
# The client logs to standard output.
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
client = pulsar.Client(url, pulsar.AuthenticationToken(token), logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Error))


def admin(method: str, path: str, body: Any) -> Any:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    request = Request(f"{admin_url}/admin/v2/persistent/public/default/{path}", data, headers, method=method)
    return json.loads(build_opener(ProxyHandler({})).open(request).read() or "null")


def produce(topic: str, messages: list[dict[str, Any]], options: dict[str, Any]) -> None:
    """A message has a `payload`, and any further arguments of `send`."""
    codec = getattr(pulsar.CompressionType, options.pop("compression", "NONE"))
    producer = client.create_producer(topic, compression_type=codec, block_if_queue_full=True, **options)
    results: list[Any] = []
    for message in messages:
        producer.send_async(message.pop("payload").encode(), lambda result, _: results.append(result), **message)
    producer.flush()
    producer.close()
    assert all(result == pulsar.Result.Ok for result in results), results


def read(topic: str) -> list[dict[str, Any]]:
    """All that the topic holds, by partition."""
    found = []
    for number, partition in enumerate(client.get_topic_partitions(topic)):
        reader = client.create_reader(partition, pulsar.MessageId.earliest)
        while reader.has_message_available():
            message = reader.read_next()
            at = message.message_id()
            found.append({"payload": message.data().decode(), "key": message.partition_key(), "partition": number,
                          "entry": f"{at.ledger_id()}:{at.entry_id()}", "publish_ms": message.publish_timestamp()})
        reader.close()
    return found


for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps(globals()[name](*arguments)), file=answers, flush=True)
client.close()
