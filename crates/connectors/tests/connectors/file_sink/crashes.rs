//! Crashes between any two calls of the protocol, with the number of instances changing.

use std::collections::BTreeMap;

use bytes::Bytes;
use fastrand::Rng;
use serde_json::{Value, json};

use super::rig::{Rig, Snapshot, ids, numbered};

const ROWS: i64 = 600;

struct Simulation {
    rig: Rig,
    rng: Rng,
    /// The source's position in the last decided snapshot.
    committed: i64,
    crashes: usize,
}

impl Simulation {
    fn survives(&mut self) -> Option<()> {
        (self.crashes >= 12 || self.rng.u8(..20) > 0).then_some(())
    }

    async fn write(&mut self, next: &mut i64) -> Option<()> {
        for _ in 0..self.rng.usize(..4) {
            let end = ROWS.min(*next + self.rng.i64(1..25));
            if *next < end {
                self.rig.write(self.rng.usize(..self.rig.sinks.len()), numbered(*next..end, 3)).await;
                *next = end;
                self.survives()?;
            }
        }
        Some(())
    }

    /// With `overlap`, the next epoch's rows come before this one's commit.
    async fn epoch(&mut self, next: &mut i64, last: bool, overlap: bool) -> Option<()> {
        let (position, mut snapshot) = (*next, Snapshot::default());
        for worker in 0..self.rig.sinks.len() {
            self.rig.prepare(worker, last, &mut snapshot).await.unwrap();
            self.survives()?;
        }
        if overlap {
            self.write(next).await?;
        }
        (self.rig.snapshot, self.committed) = (snapshot, position);
        for worker in 0..self.rig.sinks.len() {
            self.survives()?;
            for _ in 0..self.rng.usize(1..3) {
                self.rig.sinks[worker].commit(self.rig.snapshot.epoch).await.unwrap();
            }
        }
        self.survives()
    }

    /// One process. `None` is a crash.
    async fn run(&mut self) -> Option<()> {
        let mut next = self.committed;
        self.rig.recover(self.rng.usize(1..4)).await.unwrap();
        self.survives()?;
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

async fn simulate(options: impl Fn(&mut Rng) -> Value) {
    let mut crashes = 0;
    for seed in 0..12 {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
        let options = options(&mut rng);
        let is_folder = options["path"] == "out/";
        let mut simulation = Simulation { rig: Rig::new(folder.path(), options), rng, committed: 0, crashes: 0 };
        let mut seen: BTreeMap<String, Bytes> = BTreeMap::new();
        while simulation.run().await.is_none() {
            simulation.crashes += 1;
            if is_folder {
                let visible = simulation.rig.visible();
                assert!(seen.iter().all(|(path, bytes)| visible.get(path) == Some(bytes)), "seed {seed}");
                assert!(simulation.rig.ids().last() < Some(&simulation.committed), "seed {seed}: uncommitted rows");
                seen = visible;
            }
        }
        let rig = simulation.rig;
        assert_eq!(rig.ids(), Vec::from_iter(0..ROWS), "seed {seed}");
        assert_eq!(rig.files().len(), rig.visible().len(), "seed {seed}: leftovers");
        assert!(rig.snapshot.attachments.is_empty(), "seed {seed}");
        for (path, bytes) in rig.visible() {
            let ids = ids(&path, &bytes);
            assert!(!ids.is_empty() && ids.is_sorted(), "seed {seed}: {path}");
            assert!(!is_folder || ids.iter().all(|id| path.contains(&format!("/part={}/", id % 3))), "seed {seed}");
        }
        crashes += simulation.crashes;
    }
    assert!(crashes > 30);
}

fn folder(rng: &mut Rng, format: Value) -> Value {
    let (size, memory) = (rng.choice(["100", "600", "1MiB"]), rng.choice(["4KiB", "1MiB", "1MiB"]));
    json!({"path": "out/", "format": format, "partition_by": "part", "roll": {"size": size}, "memory": memory})
}

#[tokio::test]
async fn a_folder_of_parquet_gets_each_row_once() {
    simulate(|rng| {
        let format = json!({"type": "parquet", "row_group_rows": rng.choice([5, 20, 1000])});
        folder(rng, format)
    })
    .await;
}

#[tokio::test]
async fn a_folder_of_csv_gets_each_row_once() {
    simulate(|rng| folder(rng, json!("csv"))).await;
}

#[tokio::test]
async fn one_file_gets_each_row_once_in_order() {
    simulate(|_| json!({"path": "out.csv"})).await;
}
