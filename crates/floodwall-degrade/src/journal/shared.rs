use std::fmt;
use std::sync::Arc;

use super::storage::Storage;

/// A store in which a fleet can keep one journal, such as `floodwall_redis::RedisStore`, which
/// converts into it. Two are equal if they are the same store.
#[derive(Clone)]
pub struct SharedJournal {
    store: usize,
    open: Arc<dyn Fn() -> Arc<dyn Storage> + Send + Sync>,
}

impl SharedJournal {
    /// `store` is an address that `open` keeps in use.
    #[doc(hidden)]
    pub fn new(store: usize, open: impl Fn() -> Arc<dyn Storage> + Send + Sync + 'static) -> Self {
        let open = Arc::new(open);
        Self { store, open }
    }

    pub(super) fn open(&self) -> Arc<dyn Storage> {
        (self.open)()
    }
}

impl PartialEq for SharedJournal {
    fn eq(&self, other: &Self) -> bool {
        self.store == other.store
    }
}

impl fmt::Debug for SharedJournal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedJournal").finish_non_exhaustive()
    }
}
