//! Changes to what keys have spent, which wait to be sent.

use std::sync::Arc;

use floodwall_rate::__private::backend::{KeyRequest, OnBan};
use parking_lot::Mutex;

use crate::script::ScriptCall;

#[derive(Default)]
pub(crate) struct Corrections {
    pub(crate) waiting: Mutex<Vec<Correction>>,
    /// Held while sending, so that corrections stay in order.
    pub(crate) sending: tokio::sync::Mutex<()>,
}

pub(crate) enum Correction {
    Script(ScriptCall),
    /// An answer that counts towards a ban of the entry's key.
    Count(ScriptCall, Arc<KeyRequest>, OnBan),
    /// Deletes the keys that match a pattern.
    DeleteAll(String),
}
