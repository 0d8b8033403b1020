//! Object stores that speak S3: where the `file` source, the folder sinks and state go for a path in a bucket.

mod bucket;
mod client;
mod copies;
mod failure;
mod files;
mod objects;
mod parts;
mod prefix;
mod upload;
mod uploads;

pub(crate) use bucket::Bucket;
pub use bucket::spawn;
pub use failure::Failure;
pub use files::Files;
pub use prefix::Prefix;
pub(crate) use uploads::Uploads;
