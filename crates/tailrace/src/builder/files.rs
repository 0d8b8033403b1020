//! The `file` source and sink, with methods for their usual options.

use std::path::Path;

use super::{Configure, Spec};

/// The `file` source, table or sink. A sink's path that ends in `/` is a folder. A path may start with `s3://`.
#[derive(Clone)]
#[must_use]
pub struct Files(Spec);

impl Files {
    /// Files whose extension tells their format.
    pub fn at(path: impl AsRef<Path>) -> Self {
        Self(Spec::new("file").option("path", path.as_ref()))
    }

    /// Files of JSON objects.
    pub fn json(path: impl AsRef<Path>) -> Self {
        Self(Self::at(path).option("format", "json"))
    }

    /// CSV files.
    pub fn csv(path: impl AsRef<Path>) -> Self {
        Self(Self::at(path).option("format", "csv"))
    }

    /// Avro container files.
    pub fn avro(path: impl AsRef<Path>) -> Self {
        Self(Self::at(path).option("format", "avro"))
    }

    /// Parquet files.
    pub fn parquet(path: impl AsRef<Path>) -> Self {
        Self(Self::at(path).option("format", "parquet"))
    }

    /// Files of plain lines, each a `String`.
    pub fn text(path: impl AsRef<Path>) -> Self {
        Self(Self::at(path).option("format", "text"))
    }

    /// Has a source go on with new files and appended lines, through rotation and truncation.
    pub fn follow(self) -> Self {
        Self(self.option("follow", true))
    }

    /// The columns whose values name a sink's subfolders.
    pub fn partition_by<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self(self.option("partition_by", Vec::from_iter(columns)))
    }
}

impl Configure for Files {
    fn into_spec(self) -> Spec {
        self.0
    }
}
