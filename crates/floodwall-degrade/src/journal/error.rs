use std::fmt;
use std::path::{Path, PathBuf};

use floodwall_core::BoxError;
use rusqlite::ErrorCode;

use super::version::VERSION;

/// Why a journal cannot be opened, read or changed.
#[derive(Debug)]
pub struct JournalError {
    path: PathBuf,
    problem: Problem,
}

#[derive(Debug)]
pub(super) enum Problem {
    InUse,
    Newer(i64),
    Foreign,
    Damaged(String),
    Io(BoxError),
}

impl JournalError {
    /// Whether the file is open elsewhere, most likely in the running service.
    pub fn is_in_use(&self) -> bool {
        matches!(self.problem, Problem::InUse)
    }

    pub(super) fn new(path: &Path, problem: Problem) -> Self {
        let path = path.to_owned();
        Self { path, problem }
    }

    pub(super) fn io(path: &Path, error: impl Into<BoxError>) -> Self {
        Self::new(path, Problem::Io(error.into()))
    }
}

impl fmt::Display for JournalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        match &self.problem {
            Problem::InUse => write!(
                f,
                "{path} is in use; one process at a time can have a journal"
            ),
            Problem::Newer(version) => write!(
                f,
                "{path} has format version {version}, newer than the {VERSION} that this \
                 floodwall reads; open it with the floodwall that wrote it"
            ),
            Problem::Foreign => write!(f, "{path} is a database, but not a floodwall journal"),
            Problem::Damaged(detail) => write!(
                f,
                "{path} is damaged or not a journal ({detail}); move it away to start an empty one"
            ),
            Problem::Io(error) => write!(f, "cannot use {path}: {error}"),
        }
    }
}

impl std::error::Error for JournalError {}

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
