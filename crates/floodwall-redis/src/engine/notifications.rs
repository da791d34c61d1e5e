//! Listens on the fleet's channel, so that an idle node need not keep asking for changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::Setup;
use crate::address;
use crate::client::{Failure, Server};

const RETRY: Duration = Duration::from_secs(1);
/// How soon a user who may not subscribe tries again.
const RETRY_IF_DENIED: Duration = Duration::from_secs(600);

/// A subscription, which is made again when it breaks and ends when it is dropped.
pub(super) struct Notifications {
    /// The epoch of the settings, and the address of the server, that it is for.
    place: (u64, String),
    signals: Arc<Signals>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Signals {
    /// Whether a message has come on the present connection, which shows that they get through.
    works: AtomicBool,
    has_news: AtomicBool,
    is_new: AtomicBool,
}

impl Notifications {
    /// Keeps `current` if it is at the server that has the overrides, and else subscribes there.
    pub(super) fn renew(current: Option<Self>, setup: &Setup) -> Self {
        let server = setup.client.master(&address::of_nodes(&setup.config));
        let place = (setup.epoch, server.address());
        current
            .filter(|current| current.place == place)
            .unwrap_or_else(|| {
                let (signals, channel) = (
                    Arc::<Signals>::default(),
                    address::of_changes(&setup.config),
                );
                let task = tokio::spawn(listen(server, channel, Arc::clone(&signals)));
                Self {
                    place,
                    signals,
                    task,
                }
            })
    }

    pub(super) fn work(&self) -> bool {
        self.signals.works.load(Relaxed)
    }

    /// Whether something may have changed since this was last asked.
    pub(super) fn take_news(&self) -> bool {
        self.signals.has_news.swap(false, Relaxed)
    }

    /// Whether the subscription has been made since this was last asked, and waits for a message.
    pub(super) fn take_is_new(&self) -> bool {
        self.signals.is_new.swap(false, Relaxed)
    }
}

impl Drop for Notifications {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn listen(server: Arc<Server>, channel: String, signals: Arc<Signals>) {
    loop {
        match server.subscribe(&channel).await {
            Ok(mut messages) => {
                signals.is_new.store(true, Relaxed);
                while messages.next().await.is_some() {
                    signals.works.store(true, Relaxed);
                    signals.has_news.store(true, Relaxed);
                }
                signals.works.store(false, Relaxed);
            }
            Err(Failure::Denied(_)) => sleep(RETRY_IF_DENIED).await,
            Err(_) => {}
        }
        sleep(RETRY).await;
    }
}
