//! Which of today's files an earlier run has met, and under what name.
//!
//! A position passes to a file only if the file begins with exactly the bytes that were read, and is the same file,
//! has the same name, or is what rotation made of one that is gone. Content alone is never enough, since two files may
//! be equal. Each position passes to one file.

use std::collections::{BTreeMap, HashMap};

use tailrace_core::Result;
use tokio_util::sync::CancellationToken;

use super::listing::Listed;
use super::position::{Position, Prefix};
use super::stream::{Packing, Stream};
use super::unreadable;

/// Takes each file's position out of `saved`, restamped for the file as it is now.
pub(super) fn recognise(
    files: &[Listed],
    saved: &mut BTreeMap<&str, Position>,
    stop: &CancellationToken,
) -> Result<Vec<Option<Position>>> {
    let untouched = |file: &Listed| match saved.get(&*file.name) {
        Some(position) if position.stamp == file.stamp => saved.remove(&*file.name),
        _ => None,
    };
    let mut found: Vec<_> = files.iter().map(untouched).collect();

    let (mut by_file, mut by_head) = (HashMap::<_, Vec<&str>>::new(), HashMap::<_, Vec<&str>>::new());
    for (name, position) in saved.iter() {
        by_file.entry(position.stamp.file).or_default().push(name);
        by_head.entry(position.head).or_default().push(name);
    }
    let mut claim = |candidates: &dyn Fn(&Listed) -> Result<Vec<String>>| -> Result<()> {
        for (file, found) in files.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
            if saved.is_empty() {
                break;
            }
            let names = candidates(file)?;
            let positions = names.iter().filter_map(|name| Some((name, saved.get(name.as_str())?)));
            if let Some(name) = longest_match(file, positions.collect(), stop)? {
                *found = saved.remove(name.as_str()).map(|old| Position { stamp: file.stamp, done: false, ..old });
            }
        }
        Ok(())
    };
    // The file itself goes first: after a rotation, its old name is another file's.
    claim(&|file| Ok(by_file.get(&file.stamp.file).into_iter().flatten().map(|name| name.to_string()).collect()))?;
    claim(&|file| Ok(vec![file.name.to_string()]))?;
    // A copy made for rotation has more after its name: `a.log.1`, `a.log-0314`, `a.log.gz`.
    claim(&|file| Ok(file.name.match_indices(['.', '-', '_']).map(|(at, _)| file.name[..at].to_owned()).collect()))?;
    // A file may also be renamed as it is packed: `a.log.1` becomes `a.log.2.gz`.
    claim(&|file| {
        let packing = Packing::of(&*file.name);
        // An archive that cannot be opened is reported when its turn comes.
        let Some(Ok(stream)) = packing.map(|_| Stream::open(&file.path)) else { return Ok(Vec::new()) };
        let heads = stream.head.map(Some).into_iter().chain([None]);
        let names = heads.filter_map(|head| by_head.get(&head)).flatten();
        Ok(names.filter(|name| Packing::of(name) != packing).map(|name| name.to_string()).collect())
    })?;

    // `gzip --keep` leaves both, and so does any packer while it works.
    for (index, file) in files.iter().enumerate() {
        if found[index].is_none()
            && let Some((plain, _)) = Packing::of(&*file.name).and(file.name.rsplit_once('.'))
            && let Ok(original) = files.binary_search_by(|other| (*other.name).cmp(plain))
            && let Some(position) = found[original].clone()
            && begins_as(file, &position, stop)?
        {
            found[index] = Some(Position { stamp: file.stamp, done: false, ..position });
        }
    }
    Ok(found)
}

/// Whether the file begins with all that `position` has read.
pub(super) fn begins_as(file: &Listed, position: &Position, stop: &CancellationToken) -> Result<bool> {
    Ok(longest_match(file, vec![((), position)], stop)?.is_some())
}

/// The candidate that has read the most of the file, found in one pass over it.
fn longest_match<K>(file: &Listed, mut candidates: Vec<(K, &Position)>, stop: &CancellationToken) -> Result<Option<K>> {
    if candidates.is_empty() {
        return Ok(None);
    }
    let failed = |error| unreadable(&file.name, error);
    let mut stream = Stream::open(&file.path).map_err(failed)?;
    candidates.retain(|(_, position)| position.head.is_none() || position.head == stream.head);
    candidates.sort_by_key(|(_, position)| position.read.bytes);
    let (mut prefix, mut longest) = (Prefix::default(), None);
    for (key, position) in candidates {
        stream.sum_to(&mut prefix, position.read.bytes, || stop.is_cancelled()).map_err(failed)?;
        if prefix == position.read {
            longest = Some(key);
        }
    }
    Ok(longest)
}
