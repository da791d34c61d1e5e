//! Creating, checking and locking the journal's file.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as LEAVE_LOG_ON_CLOSE;
use rusqlite::{Connection, OpenFlags};

use super::checksum;
use super::error::Problem;
use super::version::VERSION;

const APPLICATION_ID: i64 = i32::from_be_bytes(*b"FLWJ") as i64;

/// There is no index on `lane`: it would have each caller dirty a page of its own in every commit.
const SCHEMA: &str = "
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

/// Creates an empty file that only its owner can read, unless there is a file already.
///
/// It must not open an existing one: closing that would end this process's locks on it.
pub(super) fn create(path: &Path) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Locks the file until the connection is closed. Nothing is written unless it is a sound journal,
/// or empty.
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
         PRAGMA journal_size_limit = 8388608;
         BEGIN EXCLUSIVE;",
    )?;
    if is_new {
        db.pragma_update(None, "application_id", APPLICATION_ID)?;
        db.pragma_update(None, "user_version", VERSION)?;
        db.execute_batch(SCHEMA)?;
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

/// Makes sure that the database is a sound journal or has nothing in it, and says if it is new.
fn check(db: &Connection) -> Result<bool, Problem> {
    let number = |query| db.query_row(query, [], |row| row.get::<_, i64>(0));
    let tables = number("SELECT count(*) FROM sqlite_schema")?;
    match (
        number("PRAGMA application_id")?,
        number("PRAGMA user_version")?,
    ) {
        (0, 0) if tables == 0 => return Ok(true),
        (APPLICATION_ID, VERSION) => {}
        (APPLICATION_ID, version) if version > VERSION => return Err(Problem::Newer(version)),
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

fn log_of(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push("-wal");
    name.into()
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
