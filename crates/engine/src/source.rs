//! The task that drives a source: it reads into the intake, and tells the source of commits.

use std::sync::Arc;

use tailrace_core::{Chunk, Commit, Context, Error, Read, Result, Source};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use crate::intake::Intake;
use crate::pace::Pace;
use crate::patience::patiently;
use crate::supervisor::{Supervisor, answer};
use crate::{Ending, SourceNode};

/// The coordinator's end of a source.
pub struct SourceHandle {
    pub node: usize,
    /// `None` if the source does not ask to hear of commits.
    pub commits: Option<mpsc::UnboundedSender<Commit>>,
    done: oneshot::Receiver<()>,
}

struct SourceTask {
    node: usize,
    source: Box<dyn Source>,
    cx: Context,
    pace: Pace,
    intake: Arc<Intake>,
    commits: mpsc::UnboundedReceiver<Commit>,
}

impl SourceHandle {
    /// Starts a source. The receiver hears when its last chunk has entered.
    pub fn start(
        node: usize,
        planned: &SourceNode,
        cx: Context,
        intake: Arc<Intake>,
        supervisor: &Supervisor,
    ) -> (Self, oneshot::Receiver<Ending>) {
        let ((sender, commits), (ended, ending), (finished, done)) =
            (mpsc::unbounded_channel(), oneshot::channel(), oneshot::channel());
        let (source, pace) = ((planned.plan.make)(), Pace::new(planned.max_rate));
        let mut task = SourceTask { node, source, cx, pace, intake, commits };
        let guard = supervisor.clone();
        supervisor.spawn(&Handle::current(), async move {
            let name = task.cx.operator.clone();
            if guard.guard(async { task.run(ended).await.map_err(|error| error.context(name)) }).await.is_some() {
                let _ = finished.send(());
            }
            task.source.close().await;
        });
        (Self { node, commits: planned.plan.commits.then_some(sender), done }, ending)
    }

    /// Waits until the source has heard of every commit.
    pub async fn finish(self) {
        drop(self.commits);
        answer(self.done).await;
    }
}

impl SourceTask {
    async fn run(&mut self, ended: oneshot::Sender<Ending>) -> Result<()> {
        let Self { source, cx, .. } = self;
        let opened = cx.stop.run_until_cancelled(async { patiently!(&cx.operator, source.open(cx).await) }).await;
        if opened.transpose()?.is_none() {
            let _ = ended.send(Ending::Stopped);
            return Ok(());
        }
        let _ = ended.send(self.read_all().await?);
        while let Some(commit) = self.commits.recv().await {
            self.commit(commit).await?;
        }
        Ok(())
    }

    async fn read_all(&mut self) -> Result<Ending> {
        loop {
            let Self { source, cx, pace, commits, .. } = self;
            tokio::select! {
                biased;
                () = cx.stop.cancelled() => return Ok(Ending::Stopped),
                Some(commit) = commits.recv() => self.commit(commit).await?,
                read = async { patiently!(&cx.operator, source.read(pace.limit()).await) } => match read? {
                    Read::Chunk(chunk) => self.admit(chunk).await?,
                    _ => return Ok(Ending::InputEnded),
                },
            }
        }
    }

    /// What was read enters even when the run is stopping: some sources cannot give it again.
    async fn admit(&mut self, chunk: Chunk) -> Result<()> {
        let fits = chunk.metadata.len() == self.cx.metadata.len()
            && chunk.metadata.iter().all(|field| field.len() == chunk.len());
        if !fits && !chunk.is_empty() {
            return Err(Error::fatal("the source did not give each record the metadata that it was asked for"));
        }
        let records = chunk.len() + chunk.rejected.len();
        if let Some(delay) = self.pace.delay(records) {
            self.cx.stop.run_until_cancelled(tokio::time::sleep(delay)).await;
        }
        self.intake.admit(self.node, chunk, || self.pace.timing(records)).await
    }

    async fn commit(&mut self, commit: Commit) -> Result<()> {
        patiently!(&self.cx.operator, self.source.commit(&commit).await)
    }
}
