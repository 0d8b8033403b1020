//! The store against a map that does the same, through compactions, checkpoints and changes in the number of instances.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt64Array};
use arrow::datatypes::{DataType, Field, UInt64Type};
use async_trait::async_trait;
use bytes::Bytes;
use tailrace_core::host::StateFiles;
use tailrace_core::row::{self, EncodedRows};
use tailrace_core::{Combine, KeyedState, Result, StateEntries, StateLookup, StatePosition, StateTable};
use tokio::runtime::Handle;

use super::*;
use crate::store::{LocalStore, Store};

const TABLES: [StateTable; 2] = [StateTable::ByKey(0), StateTable::ByTime(0)];
const SUMS: StateTable = StateTable::ByTime(1);

type Row = (Vec<u8>, i64, u64, Vec<u8>);

struct Owner;

#[async_trait]
impl StateFiles for Owner {
    async fn put(&self, name: &str, _bytes: Bytes) -> Result<()> {
        unreachable!("it wrote {name}")
    }

    async fn get(&self, _name: &str) -> Result<Bytes> {
        unreachable!()
    }
}

struct Sum;

fn numbers(values: &[&[u8]]) -> Vec<u64> {
    let columns = row::decode(&[Field::new("", DataType::UInt64, true).into()], values.iter().copied()).unwrap();
    columns[0].as_primitive::<UInt64Type>().values().to_vec()
}

fn encoded(numbers: Vec<u64>) -> EncodedRows {
    let count = numbers.len();
    row::encode(&[Arc::new(UInt64Array::from(numbers)) as ArrayRef], count).unwrap()
}

impl Combine for Sum {
    fn combine(&self, values: &[&[u8]], groups: &[usize], count: usize) -> Result<EncodedRows> {
        let mut sums = vec![0; count];
        numbers(values).into_iter().zip(groups).for_each(|(number, group)| sums[*group] += number);
        Ok(encoded(sums))
    }
}

struct Stage {
    folder: tempfile::TempDir,
    /// Whether runs are uploaded and downloaded, as with a bucket.
    is_remote: bool,
    memory_bytes: u64,
    stored: StoredStage,
    instances: Vec<Arc<Tables>>,
}

impl Stage {
    fn new(is_remote: bool, memory_bytes: u64) -> Self {
        let (stored, instances) = Default::default();
        Self { folder: tempfile::tempdir().unwrap(), is_remote, memory_bytes, stored, instances }
    }

    async fn start(&mut self, count: usize) {
        for tables in std::mem::take(&mut self.instances) {
            tables.stop_compacting().await;
        }
        let open = if self.is_remote { LocalStore::shared } else { LocalStore::lock };
        let store: Arc<dyn Store> = Arc::new(open(self.folder.path()).unwrap());
        let (store, budget) = (Some((store, Arc::new(Owner) as _)), Budget::new(Some(self.memory_bytes)));
        let files = Arc::new(Files { operator: "op".into(), store, garbage: Garbage::default(), budget });
        let stage = OpenedStage::new(files, [(SUMS, Arc::new(Sum) as _)].into(), None, Some(&self.stored));
        self.instances.extend((0..count).map(|n| stage.tables(KeyGroups::of_instance(n, count), Handle::current())));
    }

    /// Gives how many bytes it wrote.
    async fn checkpoint(&mut self) -> u64 {
        let mut new_bytes = 0;
        self.stored.runs.clear();
        for saved in Vec::from_iter(self.instances.iter().map(|tables| tables.save())) {
            new_bytes += saved.new_bytes;
            for (run, file) in saved.runs {
                file.persist().await.unwrap();
                self.stored.runs.push(run);
            }
        }
        new_bytes
    }

    fn owner(&self, key: &[u8]) -> usize {
        KeyGroups::owner(key_group(key), self.instances.len())
    }

    async fn scan(&self, table: StateTable, until: i64, limit: usize) -> Result<Vec<Row>> {
        let mut found = Vec::new();
        for tables in &self.instances {
            let (mut position, mut own) = (StatePosition::default(), Vec::new());
            loop {
                let page = tables.scan(table, &mut position, until, limit).await?;
                assert!(page.entries.len() <= limit);
                own.extend(rows(&page.entries));
                if !page.has_more {
                    break;
                }
            }
            assert!(table == TABLES[0] || own.is_sorted_by_key(|row| row.1));
            assert!(tables.scan(table, &mut position, until, limit).await?.entries.is_empty());
            found.extend(own);
        }
        found.sort();
        Ok(found)
    }
}

fn rows(entries: &StateEntries) -> Vec<Row> {
    entries.iter().map(|entry| (entry.key.to_vec(), entry.time, entry.id, entry.bytes().to_vec())).collect()
}

#[tokio::test]
async fn the_store_answers_as_a_map_does() {
    for seed in 0..12 {
        let mut chance = fastrand::Rng::with_seed(seed);
        let mut stage = Stage::new(seed % 2 == 0, [1 << 10, 1 << 20, 1 << 30][seed as usize % 3]);
        let (mut model, mut committed) = (BTreeMap::new(), BTreeMap::new());
        stage.start(2).await;
        for _ in 0..60 {
            let table = TABLES[chance.usize(..2)];
            let mut writes = vec![StateEntries::default(); stage.instances.len()];
            for _ in 0..[1, 30, 400][chance.usize(..3)] {
                let (key, time, id) = (chance.u8(..90).to_string().into_bytes(), chance.i64(-9..9), chance.u64(..2));
                let id = id * u64::from(time % 2 == 0);
                let value = vec![chance.u8(..); [0, 5, 900][chance.usize(..3)]];
                if chance.u8(..4) == 0 {
                    writes[stage.owner(&key)].delete(&key, time, id);
                    model.remove(&(table, key, time, id));
                } else {
                    writes[stage.owner(&key)].put(&key, time, id, &value);
                    model.insert((table, key, time, id), value);
                }
            }
            for (tables, entries) in stage.instances.iter().zip(writes) {
                tables.write(table, &entries).unwrap();
                tables.maintain().await.unwrap();
            }
            match chance.u8(..10) {
                0 => {
                    let time = chance.i64(-9..9);
                    stage.instances.iter().for_each(|tables| tables.expire(table, time));
                    model.retain(|(own, _, own_time, _), _| *own != table || *own_time >= time);
                }
                1 => {
                    stage.start(chance.usize(1..6)).await;
                    model = committed.clone();
                }
                2..6 => {
                    stage.checkpoint().await;
                    committed = model.clone();
                }
                _ => tokio::task::yield_now().await,
            }

            let (from, to) = (chance.i64(-10..0), chance.i64(-3..10));
            let expected = |wanted: &dyn Fn(&[u8], i64) -> bool| {
                let own = model.iter().filter(|((own, key, time, _), _)| *own == table && wanted(key, *time));
                Vec::from_iter(own.map(|((_, key, time, id), value)| (key.clone(), *time, *id, value.clone())))
            };
            assert_eq!(stage.scan(table, to, 200).await.unwrap(), expected(&|_, time| time <= to), "seed {seed}");
            if table == TABLES[0] {
                let key = chance.u8(..100).to_string().into_bytes();
                let found = stage.instances[stage.owner(&key)].get(table, &key, from..=to).await.unwrap();
                assert_eq!(
                    rows(&found),
                    expected(&|own, time| own == key && (from..=to).contains(&time)),
                    "seed {seed}"
                );
                let keys = Vec::from_iter((0..90_u8).map(|key| key.to_string().into_bytes()));
                for (number, tables) in stage.instances.iter().enumerate() {
                    let own = keys.iter().filter(|key| stage.owner(key) == number);
                    let mut lookups = Vec::from_iter(own.map(|key| StateLookup { key, time: Some(chance.i64(-9..9)) }));
                    lookups.sort_by_key(|lookup| (seed % 3 > 0).then(|| tailrace_core::row::hash(lookup.key)));
                    let found = tables.find(table, &lookups).await.unwrap();
                    for (index, StateLookup { key, time }) in lookups.into_iter().enumerate() {
                        let stored = model
                            .range((table, key.to_vec(), time.unwrap(), 0)..=(table, key.to_vec(), time.unwrap(), 1));
                        // A look-up is for a key and a time that have had at most one entry.
                        if time.unwrap() % 2 != 0 {
                            let expected = stored.map(|(_, value)| &value[..]).next();
                            assert_eq!(found.get(index).map(|entry| entry.bytes()), expected, "seed {seed}");
                        }
                    }
                }
            } else {
                let (mut found, slices) = (Vec::new(), chance.u64(1..4));
                for (tables, slice) in stage.instances.iter().flat_map(|it| (0..slices).map(move |slice| (it, slice))) {
                    found.extend(rows(&tables.slice(table, from..to, slice, slices).await.unwrap()));
                }
                found.sort();
                assert_eq!(found, expected(&|_, time| (from..to).contains(&time)), "seed {seed}");
            }
        }
    }
}

#[tokio::test]
async fn compaction_folds_what_was_added_and_keeps_the_runs_few() {
    let mut stage = Stage::new(false, 1 << 30);
    stage.start(1).await;
    let tables = stage.instances[0].clone();
    for number in 1..=500 {
        let mut entries = StateEntries::default();
        entries.put(b"key", 7, tables.new_ids(1), encoded(vec![number]).row(0));
        tables.write(SUMS, &entries).unwrap();
        tables.maintain().await.unwrap();
        tokio::task::yield_now().await;
    }
    let found = tables.slice(SUMS, 7..8, 0, 1).await.unwrap();
    assert_eq!(numbers(&Vec::from_iter(found.iter().map(|entry| entry.bytes()))).iter().sum::<u64>(), 500 * 501 / 2);
    assert!(found.len() < 20, "{} entries", found.len());
}

async fn filled(is_remote: bool, keys: u32, value_bytes: usize) -> Stage {
    let (mut stage, mut entries) = (Stage::new(is_remote, 1 << 20), StateEntries::default());
    stage.start(1).await;
    (0..keys).for_each(|key| entries.put(&key.to_le_bytes(), 0, 0, &vec![key as u8; value_bytes]));
    stage.instances[0].write(TABLES[0], &entries).unwrap();
    assert!(stage.checkpoint().await > u64::from(keys) * value_bytes as u64);
    stage
}

#[tokio::test]
async fn a_run_of_several_parts_is_written_once_and_read_by_other_instances() {
    for is_remote in [false, true] {
        let mut stage = filled(is_remote, 2000, 10_000).await;
        stage.start(3).await;
        assert_eq!(stage.checkpoint().await, 0);
        assert_eq!(std::fs::read_dir(stage.folder.path().join("keyed/op")).unwrap().count(), 2);
        let found = stage.scan(TABLES[0], 0, 500).await.unwrap();
        assert!(found.len() == 2000 && found.iter().all(|(key, .., value)| *value == [key[0]; 10_000]));
    }
}

#[tokio::test]
async fn any_damage_to_a_run_is_an_error_with_its_path() {
    for is_remote in [false, true] {
        let mut stage = filled(is_remote, 300, 20).await;
        let path = stage.folder.path().join(format!("keyed/op/{}.0", stage.stored.runs[0].name));
        let whole = std::fs::read(&path).unwrap();
        for at in (0..whole.len()).rev().step_by(if is_remote { 997 } else { 13 }) {
            let mut flipped = whole.clone();
            flipped[at] ^= 4;
            for damaged in [&whole[..at], &flipped] {
                std::fs::write(&path, damaged).unwrap();
                stage.start(1).await;
                let error = stage.scan(TABLES[0], 0, 1000).await.unwrap_err().to_string();
                assert!(error.contains("damaged") && error.contains(path.to_str().unwrap()), "{error}");
            }
        }
    }
}

#[test]
fn each_key_group_has_one_instance_and_the_hash_is_that_of_every_release() {
    for count in [1, 2, 3, 7, 64, 255, 256] {
        for group in 0..=255 {
            let KeyGroups(first, last) = KeyGroups::of_instance(KeyGroups::owner(group, count), count);
            assert!((first..=last).contains(&group));
        }
        assert_eq!((0..count).map(|number| KeyGroups::of_instance(number, count).count()).sum::<u64>(), 256);
    }
    assert_eq!([key_group(b""), key_group(b"a")], [0x2d, 0xe6]);
}
