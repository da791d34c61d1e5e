//! Finds damage inside a row, which SQLite's own checks do not look for.

use bytes::Buf;
use rusqlite::{Result, Row};

use crate::digest::Fields;
use crate::journal::write::Write;

/// The columns that make the request, in the order in which they are summed.
const COLUMNS: [&str; 7] = ["id", "tier", "method", "uri", "headers", "attrs", "body"];

pub(super) fn of(write: &Write) -> i64 {
    let columns = [
        write.id.as_bytes(),
        write.tier.as_bytes(),
        write.method.as_bytes(),
        write.uri.as_bytes(),
        &write.headers,
        &write.attrs,
        &write.body,
    ];
    sum(&columns, &write.context)
}

/// Whether `row`, is as it was written.
pub(super) fn holds(row: &Row<'_>) -> Result<bool> {
    let column = |name| Ok(row.get_ref(name)?.as_bytes().unwrap_or_default());
    let columns: Vec<_> = COLUMNS.into_iter().map(column).collect::<Result<_>>()?;
    let context = column("context").unwrap_or_default();
    Ok(sum(&columns, context) == row.get::<_, i64>("checksum")?)
}

/// A row from the first format has no context, and keeps its sum.
fn sum(columns: &[&[u8]], context: &[u8]) -> i64 {
    let mut fields = Fields::default();
    for column in columns {
        fields.add(column);
    }
    if !context.is_empty() {
        fields.add(context);
    }
    (&fields.finish()[..]).get_i64()
}
