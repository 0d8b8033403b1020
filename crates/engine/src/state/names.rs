//! The names of objects in the state.

use tailrace_core::Result;

use crate::Store;
use crate::retry::retry;

pub(crate) fn random_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

/// The objects in a folder whose names are numbers, in ascending order.
pub(super) async fn numbered(store: &dyn Store, folder: &str) -> Result<Vec<(u64, String)>> {
    let names = retry!("state", store.list(folder).await)?;
    let mut numbered: Vec<_> =
        names.into_iter().filter_map(|name| Some((name.rsplit('/').next()?.parse().ok()?, name))).collect();
    numbered.sort();
    Ok(numbered)
}

/// The operator that the user wrote, which may be stored under several names.
pub fn operator_of(name: &str) -> &str {
    name.split_once('.').map_or(name, |(operator, _)| operator)
}
