//! A stream processor that accounts for every record.
