//! The deferred writes that are set aside.

#[cfg(feature = "journal")]
use floodwall_degrade::{Entry, JournalError, Selection};

use super::ControlError;
use crate::Admin;
use crate::status::SetAside;
#[cfg(feature = "journal")]
use crate::status::WriteStatus;

#[cfg(feature = "journal")]
impl Admin {
    /// The oldest 100 writes that are set aside.
    pub(crate) async fn set_aside(&self) -> Result<SetAside, ControlError> {
        let describe = |entry: Entry| WriteStatus {
            id: entry.id,
            tier: entry.tier,
            method: entry.method,
            path: entry.uri.split('?').next().unwrap_or_default().to_owned(),
            accepted_at: entry.accepted_at,
            attempts: entry.attempts,
            problem: entry.problem,
        };
        let entries = self.journal()?.list(Selection::SetAside, 0, 100).await;
        let writes = entries.map_err(failed)?.into_iter().map(describe).collect();
        Ok(SetAside { writes })
    }

    pub(super) async fn retry_writes(&self, id: Option<String>) -> Result<String, ControlError> {
        let selection = id.clone().map_or(Selection::SetAside, Selection::Id);
        match (self.journal()?.retry(selection).await.map_err(failed)?, id) {
            (0, Some(id)) => Err(ControlError::not_found(format!(
                "no write {id:?} is set aside"
            ))),
            (0, None) => Ok("no write was set aside".into()),
            (1, _) => Ok("1 write waits to run again".into()),
            (count, _) => Ok(format!("{count} writes wait to run again")),
        }
    }

    fn journal(&self) -> Result<floodwall_degrade::Journal, ControlError> {
        let journal = self.degrade().and_then(|degrade| degrade.journal());
        journal.ok_or_else(|| ControlError::not_found("there is no journal"))
    }
}

#[cfg(feature = "journal")]
fn failed(error: JournalError) -> ControlError {
    ControlError::failed(error.to_string())
}

#[cfg(not(feature = "journal"))]
impl Admin {
    pub(crate) async fn set_aside(&self) -> Result<SetAside, ControlError> {
        Err(ControlError::not_found(
            "deferred writes need the feature `journal`",
        ))
    }

    pub(super) async fn retry_writes(&self, _: Option<String>) -> Result<String, ControlError> {
        self.set_aside().await.map(|_| String::new())
    }
}
