//! The journal's SQL.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use floodwall_core::{Name, Timestamp};
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as LEAVE_LOG_ON_CLOSE;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::{checksum, open};
use crate::journal::entry::Selection;
use crate::journal::error::JournalError;
use crate::journal::write::{OrderingKey, Progress, State, StoredWrite, Write};

const SUMMARY: &str = "position, tier, lane, scheme, caller, size, set_aside";
const DETAILS: &str = "id, accepted_at, lifetime, method, uri, headers, attrs, context, checksum,
    queued_at, failed_at, not_before, attempts, strikes, problem, length(body) AS body_len";

pub(super) struct Store {
    db: Connection,
}

/// What the index needs to know of a write.
#[derive(Clone)]
pub(super) struct RowSummary {
    pub(super) position: u64,
    pub(super) tier: Name,
    pub(super) lane: OrderingKey,
    pub(super) caller: u64,
    pub(super) size: u64,
    pub(super) state: State,
}

impl RowSummary {
    /// What the write can be found under.
    pub(super) fn subjects(&self) -> impl Iterator<Item = u64> + use<> {
        let key = (self.state != State::Overtaken).then_some(self.lane.key);
        let by_caller = self.state == State::Waiting && self.caller != self.lane.key;
        key.into_iter().chain(by_caller.then_some(self.caller))
    }
}

impl Store {
    pub(super) fn open(path: &Path) -> Result<Self, JournalError> {
        let db = open::open(path).map_err(|problem| JournalError::new(path, problem))?;
        Ok(Self { db })
    }

    pub(super) fn upgrade(&self, now: Timestamp) -> Result<()> {
        open::upgrade(&self.db, millis(now))
    }

    /// Does `work` in one transaction, which is on disk when this returns.
    pub(super) fn commit<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = self.db.unchecked_transaction()?;
        let output = work()?;
        transaction.commit()?;
        Ok(output)
    }

    pub(super) fn each_summary(&self, mut visit: impl FnMut(RowSummary)) -> Result<()> {
        let sql = format!("SELECT {SUMMARY} FROM writes ORDER BY position");
        (self.db.prepare(&sql)?.query_map([], summary)?).try_for_each(|row| row.map(&mut visit))
    }

    pub(super) fn summary(&self, position: u64) -> Result<Option<RowSummary>> {
        let sql = format!("SELECT {SUMMARY} FROM writes WHERE position = ?1");
        (self.db.prepare_cached(&sql)?)
            .query_one([signed(position)], summary)
            .optional()
    }

    pub(super) fn ids(&self) -> Result<HashSet<String>> {
        let mut all = self.db.prepare("SELECT id FROM writes")?;
        all.query_map([], |row| text(row, "id"))?.collect()
    }

    pub(super) fn append(&self, write: &Write) -> Result<RowSummary> {
        let mut insert = self.db.prepare_cached(
            "INSERT INTO writes (id, tier, lane, scheme, caller, size, accepted_at, queued_at,
                                 lifetime, method, uri, headers, attrs, context, body, checksum)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)",
        )?;
        let position = insert.insert(params![
            write.id,
            write.tier.as_str(),
            write.lane.key.cast_signed(),
            write.lane.scheme.cast_signed(),
            write.caller.cast_signed(),
            signed(write.size()),
            millis(write.accepted_at),
            signed(write.lifetime.as_millis()),
            write.method,
            write.uri,
            write.headers,
            write.attrs,
            write.context,
            &write.body[..],
            checksum::of(write),
        ])?;
        Ok(RowSummary {
            position: position.cast_unsigned(),
            tier: write.tier.clone(),
            lane: write.lane,
            caller: write.caller,
            size: write.size(),
            state: State::Waiting,
        })
    }

    /// Adds a write from another journal, as it has fared there.
    pub(super) fn import(&self, stored: &StoredWrite) -> Result<RowSummary> {
        let row = self.append(&stored.write)?;
        self.set_state(row, stored.state, Some(&stored.progress))
    }

    /// Stores the row's lane and state, and its progress. Without a problem, the last one stays.
    pub(super) fn set_state(
        &self,
        mut row: RowSummary,
        state: State,
        progress: Option<&Progress>,
    ) -> Result<RowSummary> {
        row.state = state;
        let (position, key) = (signed(row.position), row.lane.key.cast_signed());
        let sql = "UPDATE writes SET lane = ?2, set_aside = ?3 WHERE position = ?1";
        (self.db.prepare_cached(sql)?).execute([position, key, row.state as i64])?;
        let Some(progress) = progress else {
            return Ok(row);
        };
        let mut update = self.db.prepare_cached(
            "UPDATE writes SET queued_at = ?2, failed_at = ?3, not_before = ?4, attempts = ?5,
                               strikes = ?6, problem = coalesce(?7, problem)
             WHERE position = ?1",
        )?;
        let values = params![
            position,
            millis(progress.queued_at),
            millis(progress.failed_at),
            millis(progress.not_before),
            progress.attempts,
            progress.strikes,
            progress.problem,
        ];
        update.execute(values).map(|_| row)
    }

    pub(super) fn delete(&self, position: u64) -> Result<()> {
        let mut delete = (self.db).prepare_cached("DELETE FROM writes WHERE position = ?1")?;
        delete.execute([signed(position)]).map(drop)
    }

    pub(super) fn list(
        &self,
        selection: &Selection,
        after: u64,
        limit: usize,
        with_bodies: bool,
    ) -> Result<Vec<StoredWrite>> {
        let body = if with_bodies { "body" } else { "x'' AS body" };
        let mut select = self.db.prepare_cached(&format!(
            "SELECT {SUMMARY}, {DETAILS}, {body} FROM writes
             WHERE position > ?1 AND set_aside BETWEEN ?2 AND ?3 AND (?4 IS NULL OR id = ?4)
             ORDER BY position LIMIT ?5"
        ))?;
        let (from, to, id) = match selection {
            Selection::All => (State::Waiting, State::Overtaken, None),
            Selection::Waiting => (State::Waiting, State::Waiting, None),
            Selection::SetAside => (State::SetAside, State::Overtaken, None),
            Selection::Overtaken => (State::Overtaken, State::Overtaken, None),
            Selection::Id(id) => (State::Waiting, State::Overtaken, Some(id)),
        };
        let values = params![signed(after), from as i64, to as i64, id, signed(limit)];
        (select.query_map(values, |row| stored(row, with_bodies))?).collect()
    }

    /// Empties the log, which still has the pages of deleted writes as they were.
    pub(super) fn empty_log(&self) -> Result<()> {
        self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
    }

    /// Writes a copy to an empty file. From now on, closing leaves the files at the old path alone.
    pub(super) fn copy_to(&self, path: &Path) -> Result<()> {
        self.db.set_db_config(LEAVE_LOG_ON_CLOSE, true)?;
        let name = path.as_os_str().as_encoded_bytes();
        (self.db.execute("VACUUM INTO CAST(?1 AS TEXT)", [name])).map(drop)
    }

    /// Makes the disk seem full once the file has grown by this many pages.
    #[cfg(test)]
    pub(super) fn leave_room_for(&self, pages: i64) -> Result<()> {
        let used: i64 = (self.db).query_row("PRAGMA page_count", [], |row| row.get(0))?;
        self.db.pragma_update(None, "max_page_count", used + pages)
    }
}

fn summary(row: &Row<'_>) -> Result<RowSummary> {
    let (key, caller): (i64, Option<i64>) = (row.get("lane")?, row.get("caller")?);
    Ok(RowSummary {
        position: unsigned(row, "position")?,
        tier: text(row, "tier")?.into(),
        lane: OrderingKey {
            key: key.cast_unsigned(),
            scheme: row.get::<_, i64>("scheme")?.cast_unsigned(),
        },
        // A row from the first format has only its lane.
        caller: caller.unwrap_or(key).cast_unsigned(),
        size: unsigned(row, "size")?,
        state: match row.get("set_aside")? {
            0 => State::Waiting,
            1 => State::SetAside,
            _ => State::Overtaken,
        },
    })
}

fn stored(row: &Row<'_>, has_body: bool) -> Result<StoredWrite> {
    let summary = summary(row)?;
    Ok(StoredWrite {
        position: summary.position,
        state: summary.state,
        body_len: unsigned(row, "body_len")?,
        is_sound: !has_body || checksum::holds(row)?,
        write: Write {
            id: text(row, "id")?,
            tier: summary.tier,
            lane: summary.lane,
            caller: summary.caller,
            accepted_at: time(row, "accepted_at")?,
            lifetime: Duration::from_millis(unsigned(row, "lifetime")?),
            method: text(row, "method")?,
            uri: text(row, "uri")?,
            headers: row.get("headers")?,
            attrs: row.get("attrs")?,
            context: row.get("context")?,
            body: row.get::<_, Vec<u8>>("body")?.into(),
        },
        progress: Progress {
            queued_at: time(row, "queued_at")?,
            failed_at: time(row, "failed_at")?,
            not_before: time(row, "not_before")?,
            attempts: row.get("attempts")?,
            strikes: row.get("strikes")?,
            problem: row.get("problem")?,
        },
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

fn unsigned(row: &Row<'_>, column: &str) -> Result<u64> {
    Ok(row.get::<_, i64>(column)?.try_into().unwrap_or(0))
}

fn millis(time: Timestamp) -> i64 {
    signed(time.since(Timestamp::EPOCH).as_millis())
}

fn time(row: &Row<'_>, column: &str) -> Result<Timestamp> {
    Ok(Timestamp::EPOCH + Duration::from_millis(unsigned(row, column)?))
}
