//! The slot and the publication, which stay on the server until the pipeline is retired.

use serde_json::json;
use tailrace_core::database::Held;
use tailrace_core::{Error, Result};

use super::plan::Cdc;
use super::progress::LogPosition;
use super::publication::{self, Publication};
use crate::fault::Explain;
use crate::name::quoted;

pub(super) fn of(cdc: &Cdc, LogPosition { slot, publication, .. }: &LogPosition) -> Held {
    let unpublish = cdc.publication.is_none().then(|| format!("; drop publication {}", quoted(publication)));
    Held {
        what: format!("the replication slot `{slot}` at {}", cdc.server.address()),
        by_hand: format!("run `select pg_drop_replication_slot('{slot}'){}`", unpublish.unwrap_or_default()),
        details: json!({"slot": slot, "publication": publication, "is_default": cdc.publication.is_none()}),
    }
}

/// Drops the slot, and the publication if the source made it.
pub(super) async fn release(cdc: &Cdc, Held { details, what, .. }: &Held) -> Result<()> {
    let (Some(slot), Some(name)) = (details["slot"].as_str(), details["publication"].as_str()) else {
        return Err(Error::fatal(format_args!("{what} is not a PostgreSQL slot")));
    };
    let connection = cdc.server.connect().await?;
    let query = "select pg_drop_replication_slot(slot_name) from pg_replication_slots where slot_name = $1";
    let dropped = connection.query(query, &[&slot]).await.trying("drop its slot")?;
    if dropped.is_empty() && !what.ends_with(&cdc.server.address()) {
        let address = cdc.server.address();
        return Err(Error::fatal(format_args!(
            "it holds {what}, but its `url` now leads to {address}, which has no such slot"
        )));
    }
    match Publication::find(&connection, name, details["is_default"] == true, false).await? {
        Some(found) if found.is_own => publication::remove(&connection, name).await,
        _ => Ok(()),
    }
}
