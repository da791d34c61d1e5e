use std::time::SystemTime;

use super::write::{State, StoredWrite};

/// A write in the [`Journal`](super::Journal). The text in it is the caller's own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The id that the caller was given.
    pub id: String,
    /// Its place among all writes. Later ones have higher numbers.
    pub position: u64,
    /// The name of its tier.
    pub tier: String,
    /// The request's method.
    pub method: String,
    /// The request's URI.
    pub uri: String,
    /// The length of the request's body.
    pub body_len: u64,
    /// When it was accepted.
    pub accepted_at: SystemTime,
    /// How often it has been run and failed.
    pub attempts: u32,
    /// Whether it is set aside, and so will not run unless it is retried.
    pub set_aside: bool,
    /// Whether it is set aside, and a later write that it should precede has run. Retrying it can
    /// then replace a newer value with an older one.
    pub overtaken: bool,
    /// What last went wrong with it, such as `status 422` or `expired`.
    pub problem: Option<String>,
}

/// Which writes in a [`Journal`](super::Journal) are meant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selection {
    /// Every write.
    All,
    /// Those that are waiting to run.
    Waiting,
    /// Those that are set aside.
    SetAside,
    /// The one with this id.
    Id(String),
    /// Those that are set aside and [overtaken](Entry::overtaken).
    Overtaken,
}

impl Entry {
    pub(super) fn new(stored: StoredWrite) -> Self {
        let write = stored.write;
        Self {
            id: write.id,
            position: stored.position,
            tier: write.tier.to_string(),
            method: write.method,
            uri: write.uri,
            body_len: stored.body_len,
            accepted_at: write.accepted_at.into(),
            attempts: stored.progress.attempts,
            set_aside: stored.state != State::Waiting,
            overtaken: stored.state == State::Overtaken,
            problem: stored.progress.problem,
        }
    }
}
