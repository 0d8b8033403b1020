//! Object container files: a header with the schema, and then blocks of records, each closed by the file's marker.

mod codec;
mod scanner;
mod writing;

pub(super) use codec::Compression;
pub(super) use scanner::ContainerScanner;
pub(super) use writing::ContainerWriting;

const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA_KEY: &[u8] = b"avro.schema";
const CODEC_KEY: &[u8] = b"avro.codec";

type Marker = [u8; 16];
