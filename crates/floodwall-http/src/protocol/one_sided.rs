use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use floodwall_core::Side;

/// Settings that work only on a server or only on a client, to be logged once if a request comes
/// from the other side. Nothing knows its side until then, and one handle can serve both.
#[derive(Debug, Default)]
pub struct OneSided {
    on_server: Ignored,
    on_client: Ignored,
}

#[derive(Debug, Default)]
struct Ignored {
    settings: Vec<String>,
    is_due: AtomicBool,
}

impl OneSided {
    /// Notes that `setting` works only on `side`.
    pub fn add(&mut self, setting: impl Into<String>, side: Side) {
        let ignored = match side {
            Side::Server => &mut self.on_client,
            Side::Client => &mut self.on_server,
        };
        ignored.settings.push(setting.into());
        *ignored.is_due.get_mut() = true;
    }

    /// Notes a request on `side`.
    #[inline]
    pub fn used_on(&self, side: Side) {
        let (ignored, side) = match side {
            Side::Server => (&self.on_server, "server"),
            Side::Client => (&self.on_client, "client"),
        };
        if ignored.is_due.load(Relaxed) {
            ignored.warn(side);
        }
    }
}

impl Ignored {
    #[cold]
    fn warn(&self, side: &str) {
        const MOST_SHOWN: usize = 20;
        if self.is_due.swap(false, Relaxed) {
            let settings = self.settings[..self.settings.len().min(MOST_SHOWN)].join(", ");
            tracing::warn!(%settings, "these settings do nothing on a {side}");
        }
    }
}
