use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use uuid::Uuid;

/// This node's place in the fleet, and the fleet's size as last counted.
pub(crate) struct Heartbeat {
    pub(crate) id: Uuid,
    pub(crate) nodes: AtomicU32,
    pub(crate) is_running: AtomicBool,
}

impl Heartbeat {
    pub(crate) fn nodes(&self) -> u32 {
        self.nodes.load(Relaxed)
    }
}

impl Default for Heartbeat {
    fn default() -> Self {
        Self {
            id: Uuid::new_v4(),
            nodes: AtomicU32::new(1),
            is_running: AtomicBool::new(false),
        }
    }
}
