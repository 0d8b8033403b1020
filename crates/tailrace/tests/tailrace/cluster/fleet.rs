//! A cluster's processes, and what befalls them. `TAILRACE_KILLS` is the number of such events.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::process::Child;
use std::time::Duration;

use tailrace_servers::eventually;

use crate::project::Project;

const SHARDS: usize = 3;

pub struct Fleet<'a> {
    project: &'a Project,
    /// By name, which is also that of its log.
    running: BTreeMap<String, Child>,
    started: usize,
}

fn signal(child: &Child, signal: i32) {
    // SAFETY: the child has not been waited for, so the id is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

impl<'a> Fleet<'a> {
    pub fn start(project: &'a Project, instances: usize) -> Self {
        let mut fleet = Self { project, running: BTreeMap::new(), started: 0 };
        (0..instances).for_each(|_| fleet.add());
        fleet
    }

    fn add(&mut self) {
        self.started += 1;
        self.launch(format!("i{}", self.started));
    }

    fn launch(&mut self, name: String) {
        let log = File::create(self.project.path(&name)).unwrap();
        let child = self.project.command(&format!("run p.yaml --instance {name}")).stderr(log).spawn().unwrap();
        self.running.insert(name, child);
    }

    fn kill(&mut self, name: &str) {
        let mut child = self.running.remove(name).unwrap();
        child.kill().and_then(|()| child.wait()).unwrap();
    }

    /// The shards that an instance's log says it runs.
    fn shards(&self, name: &str) -> BTreeSet<usize> {
        let mut shards = BTreeSet::new();
        for line in self.project.read(name).lines() {
            let Some((shard, news)) = line.split_once("shard ").and_then(|(_, rest)| rest.split_once(": ")) else {
                continue;
            };
            let Ok(shard) = shard.parse() else { continue };
            if news == "reading" {
                shards.insert(shard)
            } else {
                shards.remove(&shard)
            };
        }
        shards
    }

    /// Waits until `holds`, all the while that no instance ends.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        eventually(what, || {
            for (name, child) in &mut self.running {
                assert_eq!(child.try_wait().unwrap(), None, "{name} has ended");
            }
            holds(self)
        });
    }

    /// Waits until the instances but `absent` run each shard once.
    #[track_caller]
    pub fn settle(&mut self, absent: &str) {
        self.until("each shard has one instance", |fleet| {
            let present = fleet.running.keys().filter(|name| *name != absent);
            let mut shards: Vec<_> = present.flat_map(|name| fleet.shards(name)).collect();
            shards.sort_unstable();
            shards.into_iter().eq(0..SHARDS)
        });
    }

    /// Kills, adds, freezes and restarts instances in turn. `feed` writes more input, so that each event finds rows in
    /// flight.
    pub fn disturb(&mut self, seed: u64, feed: impl FnMut()) {
        self.disturb_times(crate::running::kills(), seed, feed);
    }

    /// The same, with so many events.
    pub fn disturb_times(&mut self, events: u32, seed: u64, mut feed: impl FnMut()) {
        let mut chance = fastrand::Rng::with_seed(seed);
        for event in 0..events {
            self.settle("");
            for _ in 0..3 {
                feed();
                std::thread::sleep(Duration::from_millis(chance.u64(..400)));
            }
            let busy: Vec<_> = self.running.keys().filter(|name| !self.shards(name).is_empty()).cloned().collect();
            let Some(victim) = chance.choice(busy) else { continue };
            match event % 4 {
                0 => self.kill(&victim),
                1 => self.add(),
                2 => {
                    signal(&self.running[&victim], libc::SIGSTOP);
                    self.settle(&victim);
                    feed();
                    std::thread::sleep(Duration::from_millis(chance.u64(..1500)));
                    signal(&self.running[&victim], libc::SIGCONT);
                }
                _ => {
                    self.kill(&victim);
                    self.launch(victim);
                }
            }
            feed();
        }
        self.settle("");
    }

    /// Asks all to stop, which they must do cleanly.
    #[track_caller]
    pub fn stop(mut self) {
        self.running.values().for_each(|child| signal(child, libc::SIGTERM));
        for (name, child) in &mut self.running {
            assert_eq!(child.wait().unwrap().code(), Some(0), "{name}");
        }
    }
}

impl Drop for Fleet<'_> {
    fn drop(&mut self) {
        for (name, child) in &mut self.running {
            drop(child.kill().and_then(|()| child.wait()));
            if std::thread::panicking() {
                eprintln!("== {name}\n{}", self.project.read(name));
            }
        }
    }
}
