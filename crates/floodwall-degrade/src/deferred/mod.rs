//! Deferred writes, whatever their storage.
//!
//! `capture` copies a request and keeps it, and `order` says which writes it must follow. `drain`
//! starts a `turn` for each write as fast as its tier's `pace` allows. A turn reads the app's
//! `answer`, and `retry` says what becomes of a write that was not done.

mod answer;
mod api;
pub(crate) mod arrival;
pub(crate) mod capture;
mod context;
mod credentials;
pub(crate) mod deferrals;
mod drain;
mod growth;
mod lane;
mod order;
mod pace;
pub(crate) mod replayed;
mod retry;
mod successes;
mod turn;
