use std::time::SystemTime;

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
}
