//! Creating, checking, locking and upgrading the journal's file.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as LEAVE_LOG_ON_CLOSE;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::checksum;
use super::paths::{self, log_of};
use crate::journal::error::Problem;

const VERSION: i64 = 2;
const APPLICATION_ID: i64 = i32::from_be_bytes(*b"FLWJ") as i64;

/// There is no index on `lane`: it would have each caller dirty a page of its own in every commit.
const VERSION_1: &str = "
    CREATE TABLE writes (
        position    INTEGER PRIMARY KEY AUTOINCREMENT,
        id          TEXT NOT NULL,
        tier        TEXT NOT NULL,
        lane        INTEGER NOT NULL,
        size        INTEGER NOT NULL,
        accepted_at INTEGER NOT NULL,
        queued_at   INTEGER NOT NULL,
        lifetime    INTEGER NOT NULL,
        attempts    INTEGER NOT NULL DEFAULT 0,
        set_aside   INTEGER NOT NULL DEFAULT 0,
        problem     TEXT,
        method      TEXT NOT NULL,
        uri         TEXT NOT NULL,
        headers     BLOB NOT NULL,
        attrs       BLOB NOT NULL,
        body        BLOB NOT NULL,
        checksum    INTEGER NOT NULL
    ) STRICT;
";

/// A release that knows only version 1 can still use a table with these columns.
const VERSION_2: &str = "
    ALTER TABLE writes ADD COLUMN scheme     INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE writes ADD COLUMN caller     INTEGER;
    ALTER TABLE writes ADD COLUMN context    BLOB NOT NULL DEFAULT x'';
    ALTER TABLE writes ADD COLUMN strikes    INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE writes ADD COLUMN failed_at  INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE writes ADD COLUMN not_before INTEGER NOT NULL DEFAULT 0;
";

/// Creates an empty file that only its owner can read, unless there is a file already.
///
/// It must not open an existing one: closing that would end this process's locks on it.
pub(super) fn create(path: &Path) -> io::Result<()> {
    match paths::private(OpenOptions::new().create_new(true)).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Locks the file until the connection is closed. Nothing is written unless it is a sound journal,
/// or empty. An older file gets the new columns and keeps its version, so that looking at it does
/// not keep the release that wrote it from starting.
pub(super) fn open(path: &Path) -> Result<Connection, Problem> {
    let had_log = log_of(path).exists();
    let is_empty = fs::metadata(path).is_ok_and(|file| file.len() == 0);
    if is_empty && fs::metadata(log_of(path)).is_ok_and(|log| log.len() > 0) {
        // SQLite would delete the log, and with it any writes that could still be salvaged.
        return Err(Problem::Damaged("it is empty, but has a -wal file".into()));
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    db.set_db_config(LEAVE_LOG_ON_CLOSE, had_log)?;
    db.busy_timeout(Duration::ZERO)?;
    db.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    let is_new = check(&db)?;
    if is_new && !is_empty && fs::metadata(path).is_ok_and(|file| file.len() < 512) {
        // SQLite takes a file of one byte for an empty one.
        return Err(Problem::Damaged("it is too short".into()));
    }
    db.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA secure_delete = ON;
         PRAGMA journal_size_limit = 8388608;
         BEGIN EXCLUSIVE;",
    )?;
    if is_new {
        db.pragma_update(None, "application_id", APPLICATION_ID)?;
        db.pragma_update(None, "user_version", VERSION)?;
        db.execute_batch(VERSION_1)?;
    }
    if !db.column_exists(None, "writes", "scheme")? {
        db.execute_batch(VERSION_2)?;
    }
    db.execute_batch("COMMIT")?;
    if is_new {
        // From now on the file itself says what it is, even without its log.
        db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    db.set_db_config(LEAVE_LOG_ON_CLOSE, false)?;
    #[cfg(unix)]
    for file in [path, &log_of(path)] {
        make_private(file).map_err(|error| Problem::Io(error.into()))?;
    }
    Ok(db)
}

/// Readies a file for writes that only this version can run. `now` is in milliseconds.
pub(super) fn upgrade(db: &Connection, now: i64) -> rusqlite::Result<()> {
    if db.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? == VERSION {
        return Ok(());
    }
    let transaction = db.unchecked_transaction()?;
    // Version 1 does not say since when a write is set aside.
    db.execute("UPDATE writes SET failed_at = ?1 WHERE set_aside", [now])?;
    db.pragma_update(None, "user_version", VERSION)?;
    transaction.commit()?;
    // It also left the bodies of finished writes in free pages. Without room for this, they stay.
    let _ = db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
    Ok(())
}

/// Makes sure that the database is a sound journal or has nothing in it, and says if it is new.
fn check(db: &Connection) -> Result<bool, Problem> {
    let number = |query| db.query_row(query, [], |row| row.get::<_, i64>(0));
    let tables = number("SELECT count(*) FROM sqlite_schema")?;
    match (
        number("PRAGMA application_id")?,
        number("PRAGMA user_version")?,
    ) {
        (0, 0) if tables == 0 => return Ok(true),
        (APPLICATION_ID, 1..=VERSION) => {}
        (APPLICATION_ID, found) if found > VERSION => {
            let known = VERSION;
            return Err(Problem::Newer { found, known });
        }
        _ => return Err(Problem::Foreign),
    }
    let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(Problem::Damaged(verdict.replace('\n', " ")));
    }
    let mut all = db.prepare("SELECT * FROM writes")?;
    let mut rows = all.query([])?;
    while let Some(row) = rows.next()? {
        if !checksum::holds(row)? {
            let position: i64 = row.get("position")?;
            let problem = format!("the write at position {position} does not match its checksum");
            return Err(Problem::Damaged(problem));
        }
    }
    Ok(false)
}

#[cfg(unix)]
fn make_private(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    match fs::metadata(path) {
        Ok(file) if file.permissions().mode() & 0o077 != 0 => {
            fs::set_permissions(path, fs::Permissions::from_mode(0o600))
        }
        _ => Ok(()),
    }
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::InUse,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Self::Damaged(error.to_string()),
            Some(_) => Self::Io(error.into()),
        }
    }
}
