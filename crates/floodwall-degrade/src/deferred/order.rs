//! Which writes in the journal a write must follow.
//!
//! It follows those in its own lane. A reload or a deploy can rename a tier or change its
//! `order_by`, which gives new lanes. So it also follows its caller's, and its key's, older writes
//! under any scheme that is not in force.

use floodwall_core::BoxError;

use super::deferrals::Setup;
use super::lane;
use crate::journal::storage::Oldest;
use crate::journal::write::OrderingKey;

/// What a write is ordered by.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub(super) lane: OrderingKey,
    pub(super) caller: u64,
    /// The key that it would have in a file of version 1.
    pub(super) legacy_key: u64,
}

/// The older writes that bear on one.
#[derive(Debug, Default)]
pub(super) struct Ahead {
    /// Whether any of them is waiting.
    pub(super) has_waiting: bool,
    set_aside: Vec<Oldest>,
}

impl Place {
    /// Looks at the writes before `position`.
    pub(super) async fn ahead(&self, setup: &Setup, position: u64) -> Result<Ahead, BoxError> {
        let mut ahead = Ahead::default();
        if !lane::is_ordered(self.lane.scheme) {
            return Ok(ahead);
        }
        let subjects = [self.lane.key, self.legacy_key, self.caller];
        let count = if self.caller == self.lane.key { 2 } else { 3 };
        for other in setup.journal.storage.oldest(&subjects[..count]).await? {
            if other.position < position && self.follows(&other, &setup.schemes) {
                ahead.has_waiting |= !other.is_set_aside;
                ahead.set_aside.extend(other.is_set_aside.then_some(other));
            }
        }
        Ok(ahead)
    }

    fn follows(&self, other: &Oldest, in_force: &[u64]) -> bool {
        match other.scheme == self.lane.scheme {
            true => other.subject == self.lane.key,
            false => !(in_force.contains(&other.scheme) && in_force.contains(&self.lane.scheme)),
        }
    }
}

impl Ahead {
    /// Notes that the write at `position` has passed those that are set aside.
    pub(super) async fn overtake(&self, setup: &Setup, position: u64) -> Result<(), BoxError> {
        for &oldest in &self.set_aside {
            setup.journal.storage.overtake(oldest, position).await?;
        }
        Ok(())
    }
}
