//! What becomes of a write after an answer.
//!
//! A failure alone says nothing about the write, since the app may be down. It counts as a strike
//! only if another write to its route has succeeded since this one last failed.

use std::time::Duration;

use floodwall_core::Timestamp;

use super::answer::Answer;
use super::lane;
use super::pace::Health;
use crate::journal::storage::Ending;
use crate::journal::write::{Progress, StoredWrite};

pub(super) const FIRST_RETRY: Duration = Duration::from_millis(250);
/// Writes should run soon after an outage ends.
const LONGEST_WITHOUT_STRIKE: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);
/// The step of stored times.
const MILLISECOND: Duration = Duration::from_millis(1);

/// A write at its turn. The times are UTC.
pub(super) struct Attempt<'a> {
    pub(super) stored: &'a StoredWrite,
    pub(super) now: Timestamp,
}

impl Attempt<'_> {
    /// What keeps the write from running now, if anything does.
    pub(super) fn obstacle(&self) -> Option<Ending> {
        let Progress {
            attempts,
            not_before,
            ..
        } = self.stored.progress;
        if self.now > self.expires_at() {
            return Some(self.set_aside(attempts, "expired".into()));
        }
        let wait = self.until_expiry(not_before.since(self.now));
        (!wait.is_zero()).then_some(Ending::Released(wait))
    }

    /// `last_success` is when a write to its route last succeeded.
    pub(super) fn end(
        &self,
        answer: Answer,
        last_success: Timestamp,
        max_attempts: u32,
    ) -> (Ending, Health) {
        let before = &self.stored.progress;
        let attempts = before.attempts.saturating_add(1);
        match answer {
            Answer::Done => (Ending::Done, Health::Good),
            Answer::Invalid(problem) | Answer::NotFound(problem) | Answer::NoMethod(problem) => {
                (self.set_aside(attempts, problem), Health::Good)
            }
            Answer::NoRoom => (Ending::Released(Duration::ZERO), Health::Full),
            Answer::Refused(wait) => {
                let wait = self.until_expiry(wait.unwrap_or_default().max(FIRST_RETRY));
                (Ending::Released(wait), Health::Poor)
            }
            Answer::Later(problem, wait) => (self.again(false, problem, wait), Health::Poor),
            Answer::Failed(problem, wait) => {
                let is_strike =
                    before.attempts > 0 && last_success >= before.failed_at + MILLISECOND;
                // The first failure was before any strike.
                let ending = match is_strike && before.strikes.saturating_add(2) >= max_attempts {
                    true => self.set_aside(attempts, problem),
                    false => self.again(is_strike, problem, wait),
                };
                (ending, Health::Poor)
            }
        }
    }

    pub(super) fn set_aside(&self, attempts: u32, problem: String) -> Ending {
        Ending::SetAside(Progress {
            attempts,
            failed_at: self.now,
            problem: Some(problem),
            ..self.stored.progress
        })
    }

    fn again(&self, is_strike: bool, problem: String, wait: Option<Duration>) -> Ending {
        let (write, before) = (&self.stored.write, &self.stored.progress);
        let strikes = before.strikes.saturating_add(is_strike.into());
        let (doublings, longest) = match is_strike {
            true => (strikes, LONGEST_RETRY),
            false => (before.attempts, LONGEST_WITHOUT_STRIKE),
        };
        let backoff = FIRST_RETRY.saturating_mul(2u32.saturating_pow(doublings));
        let wait = wait.unwrap_or_default();
        Ending::Failed {
            progress: Progress {
                attempts: before.attempts.saturating_add(1),
                strikes,
                failed_at: self.now,
                not_before: self.now + wait,
                problem: Some(problem),
                queued_at: before.queued_at,
            },
            delay: self.until_expiry(backoff.min(longest).max(wait)),
            new_key: (!lane::is_ordered(write.lane.scheme)).then(|| lane::own(&write.id)),
        }
    }

    fn expires_at(&self) -> Timestamp {
        self.stored.progress.queued_at + self.stored.write.lifetime
    }

    /// `wait`, unless the write expires sooner.
    fn until_expiry(&self, wait: Duration) -> Duration {
        wait.min((self.expires_at() + MILLISECOND).since(self.now))
    }
}
