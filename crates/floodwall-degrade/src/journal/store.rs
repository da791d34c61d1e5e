//! The journal's SQL.

use std::path::Path;
use std::time::Duration;

use floodwall_core::{Name, Timestamp};
use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::backlog::OrderingKey;
use super::entry::{Entry, Selection};
use super::error::JournalError;
use super::write::Write;
use super::{checksum, file};

/// Holds for the selected rows, given what [`filter`] returns as `?1` and `?2`.
const SELECTED: &str = "(?1 IS NULL OR set_aside = ?1) AND (?2 IS NULL OR id = ?2)";
const SLIP: &str = "position, tier, lane, size, set_aside";

pub(crate) struct Store {
    db: Connection,
}

/// What the books need to know of a write.
pub(crate) struct RowSummary {
    pub(crate) position: i64,
    pub(crate) tier: Name,
    pub(crate) lane: OrderingKey,
    pub(crate) size: u64,
    pub(crate) set_aside: bool,
}

/// A write whose turn it is.
pub(crate) struct Queued {
    pub(crate) position: i64,
    pub(crate) attempts: u32,
    pub(crate) expires_at: Timestamp,
    /// Whether the row still matches its checksum.
    pub(crate) is_sound: bool,
    pub(crate) write: Write,
}

/// What becomes of a write after its turn.
#[derive(Clone, Debug)]
pub(crate) enum AttemptResult {
    Done,
    Kept {
        attempts: u32,
        set_aside: bool,
        problem: String,
    },
}

impl Store {
    pub(crate) fn open(path: &Path) -> Result<Self, JournalError> {
        let db = file::open(path).map_err(|problem| JournalError::new(path, problem))?;
        Ok(Self { db })
    }

    /// Does `work` in one transaction, which is on disk when this returns.
    pub(crate) fn commit<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = self.db.unchecked_transaction()?;
        let output = work()?;
        transaction.commit()?;
        Ok(output)
    }

    pub(crate) fn each_summary(&self, mut visit: impl FnMut(RowSummary)) -> Result<()> {
        let mut all = (self.db).prepare(&format!("SELECT {SLIP} FROM writes ORDER BY position"))?;
        all.query_map([], summary)?
            .try_for_each(|summary| summary.map(&mut visit))
    }

    pub(crate) fn append(&self, write: &Write) -> Result<RowSummary> {
        let mut insert = self.db.prepare_cached(
            "INSERT INTO writes (id, tier, lane, size, accepted_at, queued_at, lifetime,
                                 method, uri, headers, attrs, body, checksum)
             VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)",
        )?;
        let position = insert.insert(params![
            write.id,
            write.tier.as_str(),
            write.lane,
            signed(write.size()),
            millis(write.accepted_at.since(Timestamp::EPOCH)),
            millis(write.lifetime),
            write.method,
            write.uri,
            write.headers,
            write.attrs,
            &write.body[..],
            checksum::of(write),
        ])?;
        Ok(RowSummary {
            position,
            tier: write.tier.clone(),
            lane: write.lane,
            size: write.size(),
            set_aside: false,
        })
    }

    /// The write at `position`, unless an operator has dropped it.
    pub(crate) fn load(&self, position: i64) -> Result<Option<Queued>> {
        let mut select = self
            .db
            .prepare_cached("SELECT * FROM writes WHERE position = ?1 AND set_aside = 0")?;
        let queued = |row: &Row<'_>| {
            let lifetime = duration(row, "lifetime")?;
            Ok(Queued {
                position,
                attempts: row.get("attempts")?,
                expires_at: Timestamp::EPOCH + duration(row, "queued_at")? + lifetime,
                is_sound: checksum::holds(row)?,
                write: Write {
                    id: text(row, "id")?,
                    tier: text(row, "tier")?.into(),
                    lane: row.get("lane")?,
                    accepted_at: Timestamp::EPOCH + duration(row, "accepted_at")?,
                    lifetime,
                    method: text(row, "method")?,
                    uri: text(row, "uri")?,
                    headers: row.get("headers")?,
                    attrs: row.get("attrs")?,
                    body: row.get::<_, Vec<u8>>("body")?.into(),
                },
            })
        };
        select.query_row([position], queued).optional()
    }

    /// Records a write's fate, and returns its slip unless an operator has dropped it meanwhile.
    pub(crate) fn settle(
        &self,
        position: i64,
        result: &AttemptResult,
    ) -> Result<Option<RowSummary>> {
        let AttemptResult::Kept {
            attempts,
            set_aside,
            problem,
        } = result
        else {
            let sql = format!("DELETE FROM writes WHERE position = ?1 RETURNING {SLIP}");
            return (self.db.prepare_cached(&sql)?.query_one([position], summary)).optional();
        };
        let sql = format!(
            "UPDATE writes SET attempts = ?2, set_aside = ?3, problem = ?4
             WHERE position = ?1 RETURNING {SLIP}"
        );
        let values = params![position, attempts, set_aside, problem];
        (self.db.prepare_cached(&sql)?.query_one(values, summary)).optional()
    }

    pub(crate) fn list(
        &self,
        selection: &Selection,
        after: u64,
        limit: usize,
    ) -> Result<Vec<Entry>> {
        let mut select = self.db.prepare_cached(&format!(
            "SELECT id, position, tier, method, uri, length(body) AS body_len, accepted_at,
                    attempts, set_aside, problem
             FROM writes WHERE {SELECTED} AND position > ?3 ORDER BY position LIMIT ?4"
        ))?;
        let (set_aside, id) = filter(selection);
        let values = params![set_aside, id, signed(after), signed(limit)];
        let entry = |row: &Row<'_>| {
            Ok(Entry {
                id: text(row, "id")?,
                position: unsigned(row, "position")?,
                tier: text(row, "tier")?,
                method: text(row, "method")?,
                uri: text(row, "uri")?,
                body_len: unsigned(row, "body_len")?,
                accepted_at: (Timestamp::EPOCH + duration(row, "accepted_at")?).into(),
                attempts: row.get("attempts")?,
                set_aside: row.get("set_aside")?,
                problem: row.get("problem")?,
            })
        };
        select.query_map(values, entry)?.collect()
    }

    pub(crate) fn retry(&self, selection: &Selection, now: Timestamp) -> Result<Vec<RowSummary>> {
        let sql = format!(
            "UPDATE writes SET set_aside = 0, attempts = 0, queued_at = ?3
             WHERE {SELECTED} AND set_aside = 1 RETURNING {SLIP}"
        );
        let (set_aside, id) = filter(selection);
        let values = params![set_aside, id, millis(now.since(Timestamp::EPOCH))];
        self.commit(|| self.db.prepare(&sql)?.query_map(values, summary)?.collect())
    }

    pub(crate) fn discard(&self, selection: &Selection) -> Result<Vec<RowSummary>> {
        let sql = format!("DELETE FROM writes WHERE {SELECTED} RETURNING {SLIP}");
        self.commit(|| {
            self.db
                .prepare(&sql)?
                .query_map(filter(selection), summary)?
                .collect()
        })
    }

    /// Makes the disk seem full once the file has grown by this many pages.
    #[cfg(test)]
    pub(crate) fn leave_room_for(&self, pages: i64) -> Result<()> {
        let used: i64 = (self.db).query_row("PRAGMA page_count", [], |row| row.get(0))?;
        self.db.pragma_update(None, "max_page_count", used + pages)
    }
}

fn filter(selection: &Selection) -> (Option<bool>, Option<&str>) {
    match selection {
        Selection::All => (None, None),
        Selection::Waiting => (Some(false), None),
        Selection::SetAside => (Some(true), None),
        Selection::Id(id) => (None, Some(id)),
    }
}

fn summary(row: &Row<'_>) -> Result<RowSummary> {
    Ok(RowSummary {
        position: row.get("position")?,
        tier: text(row, "tier")?.into(),
        lane: row.get("lane")?,
        size: unsigned(row, "size")?,
        set_aside: row.get("set_aside")?,
    })
}

/// Lossy, so that a row which is damaged while the file is open can still be listed and dropped.
fn text(row: &Row<'_>, column: &str) -> Result<String> {
    let bytes = row.get_ref(column)?.as_bytes().unwrap_or_default();
    Ok(String::from_utf8_lossy(bytes).into())
}

fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn millis(duration: Duration) -> i64 {
    signed(duration.as_millis())
}

fn unsigned(row: &Row<'_>, column: &str) -> Result<u64> {
    Ok(row.get::<_, i64>(column)?.try_into().unwrap_or(0))
}

fn duration(row: &Row<'_>, column: &str) -> Result<Duration> {
    unsigned(row, column).map(Duration::from_millis)
}
