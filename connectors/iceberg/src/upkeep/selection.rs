//! Which data files are worth rewriting.

use std::collections::HashMap;

use crate::commit::names;
use crate::data::write::PARQUET;
use crate::scan::FileTask;

/// A file is rewritten once this share of its rows is deleted, and at least so many. With 4% deleted, DuckDB's scan
/// took 1.7 times as long as with none.
const DELETED_SHARE: f64 = 0.02;
const LEAST_DELETED_ROWS: f64 = 1000.0;
/// A file is small if this many of its size fit in the target size.
const SMALL_PARTS: u64 = 4;
/// Files up to this size count as equal, however they differ.
const TINY_BYTES: u64 = 256 << 10;
/// So few small files are merged if that is cheap, which it is up to `CHEAP_BYTES`.
const FEW_FILES: usize = 4;
const CHEAP_BYTES: u64 = 16 << 20;
/// So many are merged whatever it costs.
const MANY_FILES: usize = 16;
const MOST_FILES: usize = 1000;

struct Candidate {
    task: FileTask,
    /// About what its live rows take.
    live_bytes: u64,
    has_many_deletes: bool,
}

/// The groups for one rewrite, which reads about a target size. Each is of one partition, and becomes one file.
pub fn due(tasks: Vec<FileTask>, target_bytes: u64) -> Vec<Vec<FileTask>> {
    // Another engine's delete file may be for many data files, and each is taken to have an equal part.
    let mut targets = HashMap::<_, f64>::new();
    tasks
        .iter()
        .flat_map(|task| &task.deletes)
        .for_each(|it| *targets.entry(it.file.path.as_str()).or_default() += 1.0);
    let mut partitions = HashMap::<_, Vec<_>>::new();
    for task in tasks.iter().filter(|task| task.data.file.format == PARQUET) {
        let file = &task.data.file;
        let deleted: f64 = task.deletes.iter().map(|it| it.file.record_count as f64 / targets[&*it.file.path]).sum();
        let share = (deleted / file.record_count.max(1) as f64).min(1.0);
        let live_bytes = (file.size_bytes as f64 * (1.0 - share)) as u64;
        let has_many_deletes = share >= DELETED_SHARE && deleted >= LEAST_DELETED_ROWS;
        if has_many_deletes || (names::is_ours(&file.path) && live_bytes < target_bytes / SMALL_PARTS) {
            let candidate = Candidate { task: task.clone(), live_bytes, has_many_deletes };
            partitions.entry((file.spec_id, &file.partition)).or_default().push(candidate);
        }
    }
    let (mut groups, mut size_bytes, mut count) = (Vec::new(), 0, 0);
    for candidates in partitions.into_values() {
        let group = group(candidates, target_bytes);
        if !group.is_empty() && size_bytes < target_bytes && count < MOST_FILES {
            (size_bytes, count) = (size_bytes + total_bytes(&group), count + group.len());
            groups.push(group.into_iter().map(|candidate| candidate.task).collect());
        }
    }
    // Rows keep the order in which they came, which keeps the bounds of a time column narrow.
    groups.iter_mut().for_each(|group: &mut Vec<FileTask>| group.sort_by_key(|task| task.data.sequence_number));
    groups
}

fn total_bytes(candidates: &[Candidate]) -> u64 {
    candidates.iter().map(|candidate| candidate.live_bytes).fold(0, u64::saturating_add)
}

/// A file joins others only if they are together half as large as it is. So the times that a row is rewritten grow with
/// the logarithm of its file's size, unless it is for deletes.
fn group(mut candidates: Vec<Candidate>, target_bytes: u64) -> Vec<Candidate> {
    candidates.sort_by_key(|candidate| (!candidate.has_many_deletes, candidate.live_bytes));
    let (mut group, mut size_bytes) = (Vec::<Candidate>::new(), 0);
    let is_due = |group: &[Candidate], size_bytes: u64| {
        group.first().is_some_and(|first| first.has_many_deletes)
            || group.len() >= MANY_FILES
            || (group.len() >= FEW_FILES && (size_bytes <= CHEAP_BYTES || size_bytes >= target_bytes / 4 * 3))
    };
    for candidate in candidates {
        let is_alike = candidate.has_many_deletes || candidate.live_bytes <= TINY_BYTES.max(2 * size_bytes);
        let fits = size_bytes + candidate.live_bytes <= target_bytes && group.len() < MOST_FILES;
        if !(is_alike && fits) {
            if is_due(&group, size_bytes) {
                return group;
            }
            (group, size_bytes) = Default::default();
        }
        size_bytes += candidate.live_bytes;
        group.push(candidate);
    }
    if is_due(&group, size_bytes) { group } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::spec::manifest::{DataFile, Entry, Status};

    const TARGET_BYTES: u64 = 256 << 20;

    fn task(number: usize, size_bytes: i64) -> FileTask {
        let path = format!("data/tailrace-0123456789abcdef-{number}.parquet");
        let file = DataFile { path, format: PARQUET.into(), size_bytes, record_count: 1, ..DataFile::default() };
        let data =
            Entry { status: Status::Added, snapshot_id: 1, sequence_number: 1, file_sequence_number: None, file };
        FileTask { data: Arc::new(data), deletes: Vec::new() }
    }

    #[test]
    fn appends_of_any_size_leave_few_small_files_and_are_rewritten_few_times() {
        for size_bytes in [1 << 10, 100 << 10, 3 << 20, 40 << 20] {
            let (mut tasks, mut rewritten_bytes, commits) = (Vec::new(), 0, 1000);
            for commit in 0..commits {
                tasks.push(task(2 * commit, size_bytes));
                for group in due(tasks.clone(), TARGET_BYTES) {
                    let merged_bytes = group.iter().map(|task| task.data.file.size_bytes).sum();
                    assert!(merged_bytes <= TARGET_BYTES as i64);
                    tasks.retain(|task| group.iter().all(|merged| merged.data.file.path != task.data.file.path));
                    tasks.push(task(2 * commit + 1, merged_bytes));
                    rewritten_bytes += merged_bytes;
                }
                let small = tasks.iter().filter(|task| task.data.file.size_bytes < (TARGET_BYTES / SMALL_PARTS) as i64);
                assert!(small.count() <= 24, "{size_bytes}");
            }
            // Files of a few kilobytes cost nothing to rewrite, however often.
            let bound_bytes = commits as i64 * (6 * size_bytes).max(TINY_BYTES as i64);
            assert!(rewritten_bytes <= bound_bytes, "{size_bytes}: {rewritten_bytes}");
        }
    }
}
