use std::fmt;
use std::path::{Path, PathBuf};

use floodwall_core::BoxError;

/// Why a journal cannot be opened, read or changed.
#[derive(Debug)]
pub struct JournalError {
    path: PathBuf,
    problem: Problem,
}

#[derive(Debug)]
#[cfg_attr(not(feature = "journal"), allow(dead_code))]
pub(super) enum Problem {
    InUse,
    Newer { found: i64, known: i64 },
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

    /// Names the journal in an error that does not already.
    pub(super) fn io(path: &Path, error: impl Into<BoxError>) -> Self {
        match error.into().downcast() {
            Ok(named) => *named,
            Err(error) => Self::new(path, Problem::Io(error)),
        }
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
            Problem::Newer { found, known } => write!(
                f,
                "{path} has format version {found}, newer than the {known} that this \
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
