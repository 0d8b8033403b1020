//! One file that holds the current result of an updating input. Each new result is drafted beside it, and the commit
//! renames that draft over it.
//!
//! Every run is given the whole result once, so a file that is gone, or has another path or format, is written again.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde_json::Value;
use tailrace_core::{Batch, Context, Cut, Error, Result, Saved, Sink};

use super::disk::{self, Disk};
use super::draft::{self, Draft, Encoding};
use super::folder::blame;
use super::single;
use super::state::{Content, FileState, NextResult, ResultState, State};

pub(super) struct ResultFile {
    base: PathBuf,
    /// Where the `path` option leads, through any links, which a rename would replace.
    target: PathBuf,
    encoding: Encoding,
    state: ResultState,
    /// The open epoch's result, if it has changed.
    draft: Option<Draft>,
    /// The files whose leftover drafts the run's first commit deletes.
    unswept: Vec<PathBuf>,
    cx: Context,
    disk: Disk,
}

impl ResultFile {
    pub(super) fn new(base: PathBuf, path: String, encoding: Encoding) -> Self {
        Self {
            target: base.join(&path),
            base,
            encoding,
            state: ResultState { path, shown: None, next: None },
            draft: None,
            unswept: Vec::new(),
            cx: Context::detached("file"),
            disk: Disk::new(1),
        }
    }

    fn refuse(&self, why: &str) -> Error {
        let path = self.target.display();
        Error::fatal(format_args!("{path} {why}: move it away, or choose another `path`"))
    }

    /// Refuses a file that is not its own, and changes none. It gives the files that earlier runs appended to.
    fn resume(&mut self, saved: &[Value]) -> Result<Vec<FileState>> {
        self.state.shown = content(&self.target)?;
        let mut is_own = self.state.shown.is_none() || self.cx.fresh;
        let (mut why, mut appended) = ("exists, and this pipeline did not write it", Vec::new());
        for state in State::read(saved)? {
            match state {
                State::Result(ResultState { path, shown, next }) => {
                    is_own |= [shown, next.map(|next| next.content)].contains(&self.state.shown);
                    let former = disk::resolved(&self.base.join(path));
                    if former == self.target {
                        why = "was changed since this pipeline wrote it";
                        self.state.next = next.filter(|next| draft::path(&former, next.token).exists());
                    } else {
                        self.unswept.push(former);
                    }
                }
                State::File(file) => appended.push(file),
                State::Folder(folder) => folder.check_is_done()?,
            }
        }
        if !is_own {
            return Err(self.refuse(why));
        }
        Ok(appended)
    }

    fn publish(&mut self) -> Result<()> {
        let Some(next) = self.state.next else { return Ok(()) };
        if content(&self.target)?.is_some_and(|found| Some(found) != self.state.shown) {
            return Err(self.refuse("was changed by another program"));
        }
        let path = draft::path(&self.target, next.token);
        if content(&path)?.unwrap_or_default() != next.content || !self.disk.rename(&path, &self.target)? {
            let path = path.display();
            return Err(Error::fatal(format_args!("the unfinished file {path} was deleted or changed: run again")));
        }
        (self.state.shown, self.state.next) = (Some(next.content), None);
        Ok(())
    }
}

#[async_trait]
impl Sink for ResultFile {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        (self.cx, self.target) = (cx.clone(), disk::resolved(&self.target));
        Ok(())
    }

    async fn check(&mut self, cx: &Context, epoch: Option<u64>, saved: &[Value]) -> Result<()> {
        self.open(cx).await?;
        let is_same = |state: &State| matches!(state, State::Result(result) if result.path == self.state.path);
        if epoch.is_none() && State::read(saved)?.iter().any(is_same) {
            // A running pipeline may have replaced the file again since it saved this.
            return Ok(());
        }
        self.resume(saved).and_then(|_| disk::check_writable(self.target.parent().unwrap_or(&self.target)))
    }

    async fn recover(&mut self, _epoch: u64, saved: &[Value]) -> Result<()> {
        self.resume(saved)?.iter().try_for_each(|file| single::leave(&mut self.disk, &self.base, file))?;
        self.unswept.push(self.target.clone());
        self.publish()
    }

    async fn clear(&mut self) -> Result<()> {
        if let Some(superseded) = self.draft.take() {
            disk::remove(&superseded.path)?;
        }
        self.draft = Some(Draft::begin(&mut self.disk, &self.target, self.encoding.clone())?);
        Ok(())
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        let draft = self.draft.as_mut().ok_or_else(|| Error::fatal("it was given rows outside a result"))?;
        draft.write(&mut self.disk, batch)
    }

    async fn prepare(&mut self, _cut: Cut) -> Result<Saved> {
        if let Some(mut draft) = self.draft.take() {
            draft.finish(&mut self.disk)?;
            self.disk.release(&draft.path);
            let fingerprint = blame(&self.cx, disk::fingerprint(&draft.path, draft.size_bytes)).await?;
            let content = Content { size_bytes: draft.size_bytes, fingerprint };
            self.state.next = Some(NextResult { token: draft.token, content });
        }
        Ok(Saved::new(&State::Result(self.state.clone()))?.after(self.disk.sync()))
    }

    async fn commit(&mut self, _epoch: u64) -> Result<()> {
        let published = self.publish();
        blame(&self.cx, published).await?;
        self.unswept.drain(..).try_for_each(|target| draft::sweep(&target))
    }

    async fn close(&mut self) {
        // The next run deletes it if this one cannot.
        let _ = self.draft.take().map(|unprepared| disk::remove(&unprepared.path));
    }
}

/// What a file holds. An empty one has nothing to lose, and counts as none.
fn content(path: &Path) -> Result<Option<Content>> {
    let Some(size_bytes @ 1..) = disk::size(path)? else { return Ok(None) };
    Ok(Some(Content { size_bytes, fingerprint: disk::fingerprint(path, size_bytes)? }))
}
