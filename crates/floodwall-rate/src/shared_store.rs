use std::fmt;
use std::sync::Arc;

use crate::backend::Backend;

/// A store through which nodes share limits, such as `floodwall_redis::RedisStore`, which converts
/// into it. Two are equal if they are the same store.
#[derive(Clone)]
pub struct SharedStore(pub(crate) Arc<dyn Backend>);

impl SharedStore {
    #[doc(hidden)]
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self(backend)
    }
}

impl PartialEq for SharedStore {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for SharedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedStore").finish_non_exhaustive()
    }
}
