//! Crashes between any two calls of the protocol, with the number of instances and a folder's columns changing. A run that seemed to have
//! crashed may have been frozen, and wakes while later ones go on.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use fastrand::Rng;
use serde_json::{Value, json};
use tailrace_core::Result;
use tailrace_servers::s3::Place;

use super::rig::{Rig, Snapshot, ids};

const ROWS: i64 = 600;

struct Simulation {
    rig: Rig,
    rng: Rng,
    /// The source's position in the last decided snapshot.
    committed: i64,
    crashes: usize,
    phase: Phase,
    frozen: Vec<(Rig, Phase)>,
}

/// What a run may do next without asking the state, which would refuse a frozen one.
#[derive(Clone, Copy)]
enum Phase {
    Recover,
    Write,
    Commit,
}

/// All that a run can still do when it wakes. Its rows have ids that must never be seen.
async fn wake(mut rig: Rig, phase: Phase, last: bool) -> Result<()> {
    match phase {
        Phase::Recover => rig.recover(1).await?,
        Phase::Write => {}
        Phase::Commit => {
            for sink in &mut rig.sinks {
                sink.commit(rig.snapshot.epoch).await?;
            }
        }
    }
    let mut refused = Snapshot::default();
    for worker in 0..rig.sinks.len() {
        rig.try_write(worker, rig.numbered(ROWS..ROWS + 30)).await?;
        rig.prepare(worker, last, &mut refused).await?;
    }
    Ok(())
}

impl Simulation {
    fn new(rig: Rig, rng: Rng) -> Self {
        Self { rig, rng, committed: 0, crashes: 0, phase: Phase::Recover, frozen: Vec::new() }
    }

    async fn survives(&mut self) -> Option<()> {
        if !self.frozen.is_empty() && self.rng.u8(..4) == 0 {
            let (rig, phase) = self.frozen.swap_remove(self.rng.usize(..self.frozen.len()));
            // It may well find its files gone.
            drop(wake(rig, phase, self.rng.bool()).await);
        }
        (self.crashes >= 12 || self.rng.u8(..20) > 0).then_some(())
    }

    async fn write(&mut self, next: &mut i64) -> Option<()> {
        for _ in 0..self.rng.usize(..4) {
            let end = ROWS.min(*next + self.rng.i64(1..25));
            if *next < end {
                self.rig.write(self.rng.usize(..self.rig.sinks.len()), self.rig.numbered(*next..end)).await;
                *next = end;
                self.survives().await?;
            }
        }
        Some(())
    }

    /// With `overlap`, the next epoch's rows come before this one's commit.
    async fn epoch(&mut self, next: &mut i64, last: bool, overlap: bool) -> Option<()> {
        let (position, mut snapshot) = (*next, Snapshot::default());
        self.phase = Phase::Write;
        for worker in 0..self.rig.sinks.len() {
            self.rig.prepare(worker, last, &mut snapshot).await.unwrap();
            self.survives().await?;
        }
        if overlap {
            self.write(next).await?;
        }
        (self.rig.snapshot, self.committed, self.phase) = (snapshot, position, Phase::Commit);
        for worker in 0..self.rig.sinks.len() {
            self.survives().await?;
            for _ in 0..self.rng.usize(1..3) {
                self.rig.sinks[worker].commit(self.rig.snapshot.epoch).await.unwrap();
            }
        }
        self.survives().await
    }

    /// One process. `None` is a crash.
    async fn run(&mut self) -> Option<()> {
        let mut next = self.committed;
        self.phase = Phase::Recover;
        self.rig.recover(self.rng.usize(1..4)).await.unwrap();
        self.survives().await?;
        self.epoch(&mut next, false, false).await?;
        while next < ROWS {
            self.write(&mut next).await?;
            let overlap = self.rng.bool();
            self.epoch(&mut next, false, overlap).await?;
        }
        self.epoch(&mut next, true, false).await?;
        self.epoch(&mut next, true, false).await
    }
}

async fn simulate(bucket: Option<Place>, options: impl Fn(&mut Rng) -> Value) {
    let (mut crashes, seeds) = (0, if bucket.is_some() { 3 } else { 12 });
    for seed in 0..seeds {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
        let options = options(&mut rng);
        let is_folder = options["path"] == "out/";
        let bucket = bucket.as_ref().map(|place| place.within(&seed.to_string()));
        let mut simulation = Simulation::new(Rig::new(folder.path(), options).at(bucket.as_ref()), rng);
        let mut seen: BTreeMap<String, Bytes> = BTreeMap::new();
        while simulation.run().await.is_none() {
            simulation.crashes += 1;
            if is_folder {
                simulation.frozen.push((simulation.rig.freeze(), simulation.phase));
                // The next run may be planned with a new column, while files and waiting rows have the old ones.
                if simulation.rng.bool() {
                    simulation.rig.add_column();
                }
                let visible = simulation.rig.visible();
                assert!(seen.iter().all(|(path, bytes)| visible.get(path) == Some(bytes)), "seed {seed}");
                assert!(simulation.rig.ids().last() < Some(&simulation.committed), "seed {seed}: uncommitted rows");
                seen = visible;
            }
        }
        // What a woken run has begun is deleted by the next start.
        let mut rig = simulation.rig;
        rig.start(1).await.unwrap();
        rig.end().await;
        assert_eq!(rig.ids(), Vec::from_iter(0..ROWS), "seed {seed}");
        assert_eq!(rig.files().len(), rig.visible().len(), "seed {seed}: leftovers");
        assert!(rig.snapshot.state_files.is_empty(), "seed {seed}");
        for (path, bytes) in rig.visible() {
            let ids = ids(&path, &bytes);
            assert!(!ids.is_empty() && ids.is_sorted(), "seed {seed}: {path}");
            if let Some(text) = str::from_utf8(&bytes).ok().filter(|_| path.ends_with(".csv")) {
                let widths = BTreeSet::from_iter(text.lines().map(|line| line.split(',').count()));
                assert_eq!(widths.len(), 1, "seed {seed}: {path}");
            }
            assert!(!is_folder || ids.iter().all(|id| path.contains(&format!("/part={}/", id % 3))), "seed {seed}");
        }
        crashes += simulation.crashes;
    }
    assert!(crashes as u64 > 2 * seeds);
}

fn folder(rng: &mut Rng, format: Value) -> Value {
    let (size, memory) = (rng.choice(["100", "600", "1MiB"]), rng.choice(["4KiB", "1MiB", "1MiB"]));
    json!({"path": "out/", "format": format, "partition_by": "part", "roll": {"size": size}, "memory": memory})
}

fn parquet(rng: &mut Rng) -> Value {
    let format = json!({"type": "parquet", "row_group_rows": rng.choice([5, 20, 1000])});
    folder(rng, format)
}

#[tokio::test]
async fn a_folder_of_parquet_gets_each_row_once() {
    simulate(None, parquet).await;
}

#[cfg(feature = "s3")]
#[tokio::test]
async fn a_folder_in_a_bucket_gets_each_row_once() {
    let Some(place) = Place::shared() else { return };
    simulate(Some(place.within("parquet")), parquet).await;
    simulate(Some(place.within("csv")), |rng| folder(rng, json!("csv"))).await;
}

#[tokio::test]
async fn a_folder_of_csv_gets_each_row_once() {
    simulate(None, |rng| folder(rng, json!("csv"))).await;
}

#[tokio::test]
async fn one_file_gets_each_row_once_in_order() {
    simulate(None, |_| json!({"path": "out.csv"})).await;
}

/// Each has a state and a thread of its own, and crashes, freezes and clears up after itself.
fn share_a_folder(bucket: Option<&Place>) {
    const STATES: [&str; 12] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];
    let folder = tempfile::tempdir().unwrap();
    let options = json!({"path": "out/", "format": "csv", "partition_by": "part", "roll": {"size": "600"}});
    let rig = || Rig::new(folder.path(), options.clone()).at(bucket);
    let live = async |seed, state_id| {
        let mut simulation = Simulation::new(rig(), Rng::with_seed(seed));
        (simulation.rig.state_id, simulation.crashes) = (state_id, 8);
        while simulation.run().await.is_none() {
            simulation.crashes += 1;
            simulation.frozen.push((simulation.rig.freeze(), simulation.phase));
        }
        simulation.rig.start(1).await.unwrap();
        simulation.rig.end().await;
    };
    std::thread::scope(|scope| {
        for (seed, state_id) in (0..).zip(STATES) {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            scope.spawn(move || runtime.block_on(live(seed, state_id)));
        }
    });
    assert_eq!(rig().ids(), Vec::from_iter((0..ROWS).flat_map(|id| [id; STATES.len()])));
    assert_eq!(rig().files().len(), rig().visible().len(), "leftovers");
}

#[test]
fn a_dozen_pipelines_share_a_folder() {
    share_a_folder(None);
}

#[cfg(feature = "s3")]
#[test]
fn a_dozen_pipelines_share_a_folder_in_a_bucket() {
    let Some(place) = Place::shared() else { return };
    share_a_folder(Some(&place));
}
