"""Google's and Confluent's own libraries, as the other end of a test. It runs in the project's folder.

A message is a line of Protobuf's text format, or of JSON, on standard input or output.
"""

# mypy: disable-error-code="import-not-found, import-untyped"

import base64
import contextlib
import functools
import io
import json
import os
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs
import grpc_tools
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, proto, text_format
from grpc_tools import protoc


def compile_files(folder: str, file: str) -> Any:
    """The descriptors that protoc makes of a file, with its imports first."""
    roots = [folder, Path(grpc_tools.__path__[0]) / "_proto", sysconfig.get_path("purelib")]
    with tempfile.NamedTemporaryFile() as out:
        flags = [f"-I{root}" for root in roots] + ["--include_imports", f"--descriptor_set_out={out.name}"]
        assert protoc.main(["protoc", *flags, file]) == 0
        return descriptor_pb2.FileDescriptorSet.FromString(out.read()).file


def message_class(folder: str, file: str, name: str) -> Any:
    pool = descriptor_pool.DescriptorPool()
    for descriptor in compile_files(folder, file):
        pool.Add(descriptor)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def lines() -> list[str]:
    return sys.stdin.read().splitlines()


def show(message: Any) -> None:
    print(text_format.MessageToString(message, as_one_line=True, as_utf8=True))


def write(file: str, name: str, path: str) -> None:
    kind, out = message_class("proto", file, name), io.BytesIO()
    for line in lines():
        proto.serialize_length_prefixed(text_format.Parse(line, kind()), out)
    Path(path).write_bytes(out.getvalue())


def read(file: str, name: str, path: str) -> None:
    kind, stream = message_class("proto", file, name), io.BytesIO(Path(path).read_bytes())
    while (message := proto.parse_length_prefixed(kind, stream)) is not None:
        show(message)


@functools.cache
def registry() -> Any:
    from confluent_kafka.schema_registry import SchemaRegistryClient

    return SchemaRegistryClient({"url": os.environ["SCHEMA_REGISTRY"]})


def context(topic: str) -> Any:
    from confluent_kafka.serialization import MessageField, SerializationContext

    return SerializationContext(topic, MessageField.VALUE)


# By default the serializers first ask for a topic's subject at a path that only Confluent's own registry has.
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def serialize(serializer: Any, message: Any, topic: str) -> Any:
    from confluent_kafka.schema_registry.error import SchemaRegistryError

    # Apicurio may refuse a schema only because another test is registering one at that moment.
    for _ in range(5):
        with contextlib.suppress(SchemaRegistryError):
            return serializer(message, context(topic))
    return serializer(message, context(topic))


def send(topic: str, values: list[bytes]) -> None:
    from confluent_kafka import Producer

    producer = Producer({"bootstrap.servers": os.environ["KAFKA_BROKERS"]})
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(120) == 0


def receive(topic: str, count: str) -> Iterator[bytes]:
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    consumer: Any = Consumer({"bootstrap.servers": os.environ["KAFKA_BROKERS"], "group.id": topic})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    for _ in range(int(count)):
        yield consumer.poll(120).value()


def produce(topic: str) -> None:
    """Each line begins with its file and the name of its message."""
    from confluent_kafka.schema_registry.protobuf import ProtobufSerializer

    # Its imports get subjects that no other test shares.
    values, options = [], BY_TOPIC | {"reference.subject.name.strategy": lambda _, file: f"{topic}-{file.name}"}
    for file, name, text in (line.split(" ", 2) for line in lines()):
        kind = message_class("proto", file, name)
        values.append(serialize(ProtobufSerializer(kind, registry(), options), text_format.Parse(text, kind()), topic))
    send(topic, values)


def consume(topic: str, count: str, name: str) -> None:
    """Reads each message by nothing but the schema that the registry has for it."""
    from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer

    # A second client, whose answers are replaced below.
    client = registry.__wrapped__()

    def save(folder: str, file: str, schema: Any) -> None:
        Path(folder, file).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, file).write_text(schema.schema_str)
        for reference in schema.references or []:
            save(folder, reference.name, registry().get_version(reference.subject, reference.version).schema)

    # The deserializer asks for a schema as a descriptor, which Confluent's registry makes and Apicurio does not.
    def as_descriptor(schema: Any, file: str = "root.proto") -> Any:
        with tempfile.TemporaryDirectory() as folder:
            save(folder, file, schema)
            descriptor = compile_files(folder, file)[-1].SerializeToString()
        return attrs.evolve(schema, schema_str=base64.b64encode(descriptor).decode())

    def get_version(subject: str, version: int, *_: Any) -> Any:
        found = registry().get_version(subject, version)
        return attrs.evolve(found, schema=as_descriptor(found.schema, subject))

    client.get_schema = lambda id, *_, **__: as_descriptor(registry().get_schema(id))
    client.get_version = get_version
    for value in receive(topic, count):
        with tempfile.TemporaryDirectory() as folder:
            save(folder, "root.proto", registry().get_schema(int.from_bytes(value[1:5])))
            kind = message_class(folder, "root.proto", name)
        show(ProtobufDeserializer(kind, BY_TOPIC, client)(value, context(topic)))


def produce_json(topic: str, schema: str) -> None:
    from confluent_kafka.schema_registry.json_schema import JSONSerializer

    serializer = JSONSerializer(schema, registry(), conf=BY_TOPIC)
    send(topic, [serialize(serializer, json.loads(line), topic) for line in lines()])


def consume_json(topic: str, count: str) -> None:
    """The deserializer checks each message against its registered schema."""
    from confluent_kafka.schema_registry.json_schema import JSONDeserializer

    deserializer = JSONDeserializer(None, schema_registry_client=registry(), conf=BY_TOPIC)
    for value in receive(topic, count):
        print(json.dumps(deserializer(value, context(topic))))


COMMANDS: list[Callable[..., None]] = [write, read, produce, consume, produce_json, consume_json]
{command.__name__: command for command in COMMANDS}[sys.argv[1]](*sys.argv[2:])
