//! Deferred writes: capturing one for the journal, and running it later.

pub(crate) mod capture;
pub(crate) mod deferrals;
mod drain;
pub(crate) mod replayed;
