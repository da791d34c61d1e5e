//! The fleet's overrides, which a store keeps as a JSON list of entries in the order they were made.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use floodwall_redis::__private::{FleetOverrides, Follower, Reach};
use floodwall_redis::RedisStore;
use serde::Deserialize;

use super::entry::{Change, Entry, Target};
use super::keeper::{KeeperState, OverrideKeeper, Shared};
use super::table::{Kept, State};

const MAX_ENTRIES: usize = 1000;
/// How long an entry that is carried out once waits for the nodes.
const DELIVERY_TIME: Duration = Duration::from_secs(60);

/// How long the overrides from the file outlast a store that is found empty, as running nodes may be
/// about to put them back.
const RESTORE_TIME: Duration = Duration::from_secs(5);

struct Link(Weak<Shared>);

impl OverrideKeeper {
    /// Follows the overrides in `store` from now on, or with `None` no longer. If `waits`, it blocks
    /// until they are read, for two seconds at most.
    pub fn follow(&self, store: Option<&RedisStore>, waits: bool) {
        let store = store.map(RedisStore::fleet_overrides);
        let link: Arc<dyn Follower> = Arc::new(Link(Arc::downgrade(&self.0)));
        {
            let mut followed = self.0.store.lock();
            if store.is_some() && followed.as_ref().map(|followed| &followed.0) == store.as_ref() {
                return;
            }
            *followed = store.clone().map(|store| (store, Arc::clone(&link)));
        }
        let forget = |state: &mut KeeperState| {
            self.0.awaits_fleet.store(store.is_some(), Relaxed);
            state.seen = None;
            state.table.remove(|kept| kept.is_fleet && store.is_none());
        };
        self.0.change(forget).ok();
        if let Some(store) = store {
            if waits {
                store.read_at_start();
            }
            store.follow(Arc::downgrade(&link));
        }
    }

    /// Whether it follows a store.
    pub fn has_fleet(&self) -> bool {
        self.0.store.lock().is_some()
    }

    /// Whether it follows a store, and has yet to read its overrides.
    pub fn awaits_fleet(&self) -> bool {
        self.0.awaits_fleet.load(Relaxed)
    }

    /// Reads the fleet's overrides now.
    ///
    /// # Errors
    ///
    /// In words for people, if there is no store or it does not answer.
    pub async fn refresh(&self) -> Result<(), String> {
        self.store()?.refresh().await
    }

    /// Has every node make `changes`, and waits a while to hear that they have. This node has made
    /// any that is run once already.
    ///
    /// # Errors
    ///
    /// In words for people, if there is no store or it does not take the changes.
    pub async fn share(
        &self,
        changes: Vec<Change>,
        ttl: Option<Duration>,
        by: &str,
    ) -> Result<Reach, String> {
        let changes: Vec<_> = changes
            .into_iter()
            .map(|change| (fastrand::u32(..), change))
            .collect();
        let done_here = changes
            .iter()
            .filter(|(_, change)| matches!(change, Change::Run(_)));
        self.0
            .change(|state| state.done_here.extend(done_here.map(|(id, _)| *id)))
            .ok();
        let change = |text: &str, now: Duration| {
            let mut entries = raw_entries(text).ok_or("the fleet's overrides cannot be read")?;
            for (id, change) in changes.iter().cloned() {
                let lasts = if matches!(change, Change::Set(..)) {
                    ttl
                } else {
                    Some(DELIVERY_TIME)
                };
                let until = lasts.map(|lasts| (now + lasts).as_millis() as u64);
                add(
                    &mut entries,
                    Entry {
                        id,
                        change,
                        until,
                        by: by.to_owned(),
                        at: now.as_millis() as u64,
                    },
                    now,
                )?;
            }
            serde_json::to_string(&entries).map_err(|error| error.to_string())
        };
        let reach = self.store()?.change(change).await;
        if reach.is_err() {
            // The fleet still has what this node has cleared.
            let is_cleared = |kept: &Kept| {
                (changes.iter()).any(|(_, change)| matches!(change, Change::Clear(target) if target.covers(&kept.target)))
            };
            let bring_back = |state: &mut KeeperState| {
                let cleared = state
                    .table
                    .overrides
                    .iter_mut()
                    .filter(|kept| is_cleared(kept));
                cleared.for_each(|kept| kept.state = State::Behind);
            };
            self.0.change(bring_back).ok();
        }
        reach
    }

    fn store(&self) -> Result<FleetOverrides, String> {
        let store = self
            .0
            .store
            .lock()
            .as_ref()
            .map(|followed| followed.0.clone());
        store.ok_or_else(|| "there is no store".into())
    }
}

impl Follower for Link {
    fn adopt(&self, text: &str, since_1970: Duration) -> bool {
        let Some(keeper) = self.0.upgrade() else {
            return false;
        };
        let Some(entries) = raw_entries(text) else {
            tracing::error!("the fleet's overrides cannot be read, so the last known ones stay");
            return false;
        };
        let mut is_done = false;
        keeper
            .change(|state| is_done = adopt(state, &keeper, &entries, since_1970))
            .ok();
        is_done
    }

    fn merge(&self, lost: &str, later: &str, since_1970: Duration) -> Option<String> {
        let mut entries = raw_entries(lost)?;
        for raw in raw_entries(later)? {
            match Entry::deserialize(&raw) {
                Ok(entry) => add(&mut entries, entry, since_1970).ok()?,
                Err(_) => entries.push(raw),
            }
        }
        serde_json::to_string(&entries).ok()
    }

    fn has_any(&self) -> bool {
        (self.0.upgrade())
            .is_some_and(|keeper| keeper.in_force.lock().iter().any(|kept| kept.is_fleet))
    }
}

/// Gives whether all that is new could be carried out.
fn adopt(
    state: &mut KeeperState,
    keeper: &Shared,
    raw: &[serde_json::Value],
    since_1970: Duration,
) -> bool {
    let ids: Vec<_> = raw
        .iter()
        .filter_map(|entry| u32::deserialize(&entry["id"]).ok())
        .collect();
    let seen = state.seen.replace(ids.clone());
    let (now, table, mut is_done) = (keeper.clock.now(), &mut state.table, true);
    let is_new = |id: &u32| seen.as_ref().is_none_or(|seen| !seen.contains(id));
    let mut new_ids = Vec::new();
    for raw in raw
        .iter()
        .filter(|raw| u32::deserialize(&raw["id"]).is_ok_and(|id| is_new(&id)))
    {
        let Ok(entry) = Entry::deserialize(raw) else {
            is_done = false;
            continue;
        };
        let has_expired = entry
            .until
            .is_some_and(|until| Duration::from_millis(until) <= since_1970);
        match &entry.change {
            _ if has_expired => {}
            // It was restored from the file, and keeps its place behind any of the node's own.
            Change::Set(..) if table.overrides.iter().any(|kept| kept.id == entry.id) => {
                let restored = table.overrides.iter_mut().find(|kept| kept.id == entry.id);
                if let Some((restored, read)) =
                    restored.zip(Kept::read(entry, true, now, since_1970))
                {
                    restored.setting = read.setting;
                }
            }
            Change::Set(target, _) => {
                table.make_way(target, State::Dismissed);
                new_ids.push(entry.id);
                table
                    .overrides
                    .extend(Kept::read(entry, true, now, since_1970));
            }
            // The node may have been restarting, with an override of its own in its file.
            Change::Clear(target) if seen.is_none() => {
                table.remove(|kept| {
                    !kept.is_fleet && kept.at < entry.at && target.covers(&kept.target)
                });
            }
            // What was to be done once was meant for the nodes that were running then.
            _ if seen.is_none() => {}
            Change::Clear(target) => {
                table.make_way(target, State::Dismissed);
                table.rules.clear(target);
            }
            Change::Run(control) => {
                is_done &= state.done_here.contains(&entry.id) || table.rules.run(control)
            }
        }
    }
    state.done_here.retain(|id| !ids.contains(id));
    state
        .done_here
        .drain(..state.done_here.len().saturating_sub(MAX_ENTRIES));
    if seen.is_none() && raw.is_empty() {
        for kept in table.overrides.iter_mut().filter(|kept| kept.is_fleet) {
            kept.setting.until = kept.setting.until.min(now + RESTORE_TIME);
        }
    } else {
        table.remove(|kept| kept.is_fleet && !ids.contains(&kept.id));
    }
    table.enforce(now, true);
    keeper.awaits_fleet.store(false, Relaxed);
    let is_in_force = |id: &u32| {
        table
            .overrides
            .iter()
            .any(|kept| kept.id == *id && kept.is_in_force())
    };
    is_done && new_ids.iter().all(is_in_force)
}

/// The entries as JSON, so that those which only a later release can read are kept.
fn raw_entries(text: &str) -> Option<Vec<serde_json::Value>> {
    if text.is_empty() {
        Some(Vec::new())
    } else {
        serde_json::from_str(text).ok()
    }
}

/// Adds `new` in place of the entries that it outdates or that have expired.
fn add(
    entries: &mut Vec<serde_json::Value>,
    new: Entry,
    since_1970: Duration,
) -> Result<(), String> {
    let outdates = |old: Result<Entry, _>| match (&new.change, old.map(|old| old.change)) {
        (Change::Set(target, _) | Change::Clear(target), Ok(Change::Set(old, _))) => {
            target.covers(&old)
        }
        (Change::Clear(target), Ok(Change::Clear(old))) => target.covers(&old),
        (Change::Clear(target), Err(_)) => *target == Target::All,
        _ => false,
    };
    entries.retain(|old| {
        let has_expired = old["until"]
            .as_u64()
            .is_some_and(|until| Duration::from_millis(until) <= since_1970);
        !has_expired && !outdates(Entry::deserialize(old))
    });
    if entries.len() >= MAX_ENTRIES && !matches!(new.change, Change::Clear(_)) {
        return Err(format!(
            "the fleet has {MAX_ENTRIES} overrides and recent controls, which is the most"
        ));
    }
    entries.push(serde_json::to_value(new).map_err(|error| error.to_string())?);
    Ok(())
}
