//! A file for each worker, exactly once.
//!
//! Each snapshot holds every file's length. After a crash the files are cut back to those, and the sources give the
//! rows that were cut off again. A run opens with an empty epoch, so a length is saved before any row is added to it.

use std::io;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailrace::bytes::Bytes;
use tailrace::operator::*;
use tokio::fs::{self, File};
use tokio::io::{AsyncWriteExt, BufWriter};

/// Appends each worker's rows to a file of its own.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WorkerFiles {
    /// Where the files are.
    pub folder: PathBuf,
    /// What their names begin with, before the worker's number.
    pub prefix: String,
    /// How rows are written. The default is `json`.
    pub format: Option<FormatOption>,
    /// How much is gathered before a write, in KiB.
    #[schemars(range(min = 1, max = 65_536))]
    pub buffer_kib: usize,
}

impl Default for WorkerFiles {
    fn default() -> Self {
        Self { folder: "out".into(), prefix: "part".into(), format: None, buffer_kib: 256 }
    }
}

impl Operator for WorkerFiles {
    const TYPE: &'static str = "worker_files";
    type Plan = SinkPlan;

    fn plan(mut self, cx: &mut Planning) -> Result<SinkPlan, PlanError> {
        if self.prefix.contains('/') {
            return Err(PlanError::new("a prefix cannot hold `/`").hint("name the folder in `folder`").at("prefix"));
        }
        self.folder = cx.path(&self.folder);
        let claim = format!("the files {}-*", self.folder.join(&self.prefix).display());
        let format = cx.format(self.format.as_ref(), Some("json"))?;
        let writer = Writer::new(format.clone(), &cx.input()?.schema, Some(Framing::Lines))?;
        let (extension, header) = (format.extension().to_owned(), writer.header().clone());
        let make = move || WorkerFile {
            options: self.clone(),
            extension: extension.clone(),
            header: header.clone(),
            opened: None,
        };
        let cause = "its files are cut back to the last commit";
        Ok(SinkPlan::new(make).encoded(writer).guarantee(Delivery::ExactlyOnce, cause).claims(claim))
    }
}

/// One worker's instance.
struct WorkerFile {
    options: WorkerFiles,
    extension: String,
    header: Bytes,
    opened: Option<Opened>,
}

struct Opened {
    path: PathBuf,
    file: BufWriter<File>,
    bytes_written: Count,
}

/// What an instance puts in a snapshot.
#[derive(Serialize, Deserialize)]
struct Committed {
    path: PathBuf,
    size_bytes: u64,
}

fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::fatal(error).context(path.display())
}

#[async_trait]
impl Sink for WorkerFile {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        let WorkerFiles { folder, prefix, buffer_kib, .. } = &self.options;
        let path = folder.join(format!("{prefix}-{}.{}", cx.worker, self.extension));
        fs::create_dir_all(folder).await.map_err(at(folder))?;
        let file = File::options().create(true).append(true).open(&path).await.map_err(at(&path))?;
        // A new file is durable only when its folder is.
        File::open(folder).await.map_err(at(folder))?.sync_all().await.map_err(at(folder))?;
        let mut file = BufWriter::with_capacity(buffer_kib << 10, file);
        if file.get_ref().metadata().await.map_err(at(&path))?.len() == 0 {
            file.write_all(&self.header).await.map_err(at(&path))?;
        }
        self.opened = Some(Opened { path, file, bytes_written: cx.metrics.named("bytes_written") });
        Ok(())
    }

    /// `saved` has a value from each worker of the last run, which may have had more than this one.
    async fn recover(&mut self, _epoch: u64, saved: &[Value]) -> Result<()> {
        for saved in saved {
            let Committed { path, size_bytes } = Committed::deserialize(saved).map_err(Error::fatal)?;
            if fs::metadata(&path).await.ok().is_none_or(|found| found.len() < size_bytes) {
                let error = Error::fatal("it has lost committed rows: put it back, or start again with `--fresh`");
                return Err(error.context(path.display()));
            }
            let file = File::options().write(true).open(&path).await.map_err(at(&path))?;
            file.set_len(size_bytes).await.map_err(at(&path))?;
            file.sync_data().await.map_err(at(&path))?;
        }
        Ok(())
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        let (Opened { path, file, bytes_written }, bytes) = (self.opened(), batch.encoded().bytes());
        bytes_written.add(bytes.len());
        file.write_all(bytes).await.map_err(at(path))
    }

    async fn prepare(&mut self, _cut: Cut) -> Result<Saved> {
        let Opened { path, file, .. } = self.opened();
        file.flush().await.map_err(at(path))?;
        file.get_ref().sync_data().await.map_err(at(path))?;
        let size_bytes = file.get_ref().metadata().await.map_err(at(path))?.len();
        Saved::new(&Committed { path: path.clone(), size_bytes })
    }
}

impl WorkerFile {
    fn opened(&mut self) -> &mut Opened {
        self.opened.as_mut().expect("only `close` follows an `open` that failed")
    }
}
