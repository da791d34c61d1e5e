//! Follows the policy file by reading it again and again.
//!
//! File system events are lost when an editor renames over the file or a ConfigMap swaps a link,
//! and dates and sizes can stay the same. The contents miss nothing, and a policy is small.

use std::path::Path;
use std::sync::Arc;

use super::{Guard, ReadResult};
use crate::policy::input::Input;

impl Guard {
    /// Applies each change of the policy file, or of a fallback file that it names. Spawn it.
    ///
    /// The files are read every [`watch_interval`](crate::GuardBuilder::watch_interval), on tokio's
    /// blocking threads, and a change is applied once two readings in a row agree. A file that is
    /// missing, empty or wrong leaves the old policy in force: the error is logged once, and is
    /// the [`last_error`](Self::last_error).
    ///
    /// The future ends when the guard and all its layers are gone, or at once if it has no file.
    pub fn watch(&self) -> impl Future<Output = ()> + Send + 'static + use<> {
        let (clock, interval) = (
            self.0.resources.clock.clone(),
            self.0.options.watch_interval,
        );
        let (file, guard) = (self.file().map(Arc::<Path>::from), Arc::downgrade(&self.0));
        async move {
            let Some(file) = file else {
                return tracing::warn!(
                    "the guard was not loaded from a file, so there is nothing to watch"
                );
            };
            let mut earlier = None;
            loop {
                clock.sleep(interval).await;
                let Some(guard) = guard.upgrade().map(Self) else {
                    return;
                };
                let file = file.clone();
                let look = tokio::task::spawn_blocking(move || guard.look(&file, earlier));
                earlier = look.await.ok();
            }
        }
    }

    /// Reads the file, and applies it if it is new and the same as `earlier`.
    fn look(&self, file: &Path, earlier: Option<ReadResult>) -> ReadResult {
        self.0.resources.expire_removed();
        let read = || match &earlier {
            Some(Ok(earlier)) => earlier.refreshed(file),
            _ => Input::from_file(file),
        };
        let reading = read();
        if earlier.as_ref() != Some(&reading) {
            return reading;
        }
        let mut last = self.0.reading.lock();
        // A `reload` may have applied a newer file while this waited for its turn.
        if last.as_ref() != Some(&reading) && read() == reading {
            let result = self.install(last.insert(reading.clone()));
            drop(last);
            self.announce(&result);
        }
        reading
    }
}
