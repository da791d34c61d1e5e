use std::fmt;
use std::sync::Arc;

use floodwall_core::__private::Fingerprinter;
use floodwall_guard::Guard;
use parking_lot::Mutex;

use crate::control::LimitOverrides;
use crate::registry::Registry;

/// Shows and steers a [`Guard`], layers that are used without one, or both.
///
/// Clones share everything. The default watches nothing until layers are
/// [registered](Self::register).
#[derive(Clone, Default)]
pub struct Admin(pub(crate) Arc<Shared>);

#[derive(Default)]
pub(crate) struct Shared {
    pub(crate) guard: Option<Guard>,
    pub(crate) registry: Mutex<Registry>,
    pub(crate) overrides: LimitOverrides,
    /// Makes the ids of circuits, which must reveal nothing of their keys.
    pub(crate) ids: Fingerprinter,
}

impl Admin {
    /// Watches every rule of `guard`, across reloads.
    pub fn new(guard: &Guard) -> Self {
        Self(Arc::new(Shared {
            guard: Some(guard.clone()),
            ..Shared::default()
        }))
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin")
            .field("guard", &self.0.guard)
            .finish_non_exhaustive()
    }
}
