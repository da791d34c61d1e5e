//! Tells outer layers that a dropped request was still waiting at an inner gate.
//!
//! Any middleware can stand between two layers, and a dropped future returns nothing. But it is
//! dropped on one thread, from the outside in, so a count on that thread carries the news.

use std::cell::Cell;

use crate::{Permit, Side};

thread_local! {
    static WAITERS_DROPPED: Cell<u64> = const { Cell::new(0) };
}

/// Notes that a request is being dropped before a gate let it through.
///
/// A client's is left out: it may be a call by a handler, whose own request has been served.
pub fn note_waiter(side: Side) {
    if side == Side::Server {
        // This fails only while the thread exits.
        let _ = WAITERS_DROPPED.try_with(|count| count.set(count.get().wrapping_add(1)));
    }
}

/// Ends the `permit` of a request whose inner future `drop_future` drops.
#[cold]
pub fn abandon(mut permit: Permit, drop_future: impl FnOnce()) {
    let count = || WAITERS_DROPPED.try_with(Cell::get).ok();
    let before = count();
    drop_future();
    if count() != before {
        permit.unserved();
    }
}
