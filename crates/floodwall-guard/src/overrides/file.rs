//! `overrides_file`, in which a node keeps its overrides across a restart.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use floodwall_core::__private::Expiring;
use floodwall_core::{Clock, Timestamp};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::entry::{Change, Entry};
use super::table::{Kept, State};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    /// The node's own.
    overrides: Vec<Entry>,
    /// The fleet's as last known, which stand in if the store is down at the next start.
    fleet: Vec<Entry>,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// The overrides in the file, which is made if there is none, so that a bad path shows at once.
pub(super) fn load(path: &Path, clock: &Clock) -> Result<Vec<Kept>, String> {
    let name = path.display();
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            return Err(format!("cannot read {name}: {error}"));
        }
        Ok(text) if !text.trim().is_empty() => text,
        _ => return save(path, &[], clock).map(|()| Vec::new()),
    };
    let damaged =
        |error| format!("{name} is not a file of overrides ({error}); mend it or remove it");
    let Versioned { version } = serde_json::from_str(&text).map_err(damaged)?;
    if version != VERSION {
        return Err(format!(
            "{name} has format {version}, which is newer than this release"
        ));
    }
    let contents: Contents = serde_json::from_str(&text).map_err(damaged)?;
    let now = clock.now();
    let since_1970 = clock.utc(now).since(Timestamp::EPOCH);
    let own = (contents.overrides.into_iter())
        .filter_map(|entry| Kept::read(entry, false, now, since_1970));
    let fleet =
        (contents.fleet.into_iter()).filter_map(|entry| Kept::read(entry, true, now, since_1970));
    Ok(own
        .chain(fleet.map(|kept| Kept {
            state: State::Behind,
            ..kept
        }))
        .collect())
}

/// Replaces the file in one step. Only its owner can read it.
pub(super) fn save(path: &Path, overrides: &[Kept], clock: &Clock) -> Result<(), String> {
    let (now, mut contents) = (
        clock.now(),
        Contents {
            version: VERSION,
            overrides: Vec::new(),
            fleet: Vec::new(),
        },
    );
    for kept in overrides {
        let until = kept
            .setting
            .expires_in(now)
            .map(|left| clock.utc(now) + left);
        let list = if kept.is_fleet {
            &mut contents.fleet
        } else {
            &mut contents.overrides
        };
        list.push(Entry {
            id: kept.id,
            change: Change::Set(kept.target.clone(), kept.setting.value.clone()),
            until: until.map(|until| until.since(Timestamp::EPOCH).as_millis() as u64),
            by: kept.by.clone(),
            at: kept.at,
        });
    }
    let write = || -> io::Result<()> {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(&serde_json::to_vec_pretty(&contents)?)?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    };
    write().map_err(|error| format!("cannot write {}: {error}", path.display()))
}

impl Kept {
    /// The override that `entry` sets, if any. The clock of its `until` reads `since_1970` at `now`.
    pub(super) fn read(
        entry: Entry,
        is_fleet: bool,
        now: Timestamp,
        since_1970: Duration,
    ) -> Option<Self> {
        let Entry {
            id,
            change: Change::Set(target, value),
            until,
            by,
            at,
        } = entry
        else {
            return None;
        };
        let left = until.map(|until| Duration::from_millis(until).saturating_sub(since_1970));
        let (setting, state) = (Expiring::new(value, left, now), State::New);
        Some(Self {
            id,
            target,
            setting,
            by,
            is_fleet,
            at,
            state,
        })
    }
}
