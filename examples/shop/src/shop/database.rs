use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

const CONNECTIONS: usize = 8;
const QUERY_TIME: Duration = Duration::from_millis(20);

/// A database with few connections and no bound on the queue for them.
#[derive(Clone)]
pub(crate) struct Database(Arc<Inner>);

struct Inner {
    connections: Semaphore,
    tables: Mutex<Tables>,
}

#[derive(Default)]
pub(super) struct Tables {
    pub(super) orders: u64,
    /// A set for each product, so that a deferred write that runs twice is stored once.
    pub(super) reviews: HashMap<u32, BTreeSet<String>>,
}

impl Database {
    /// Queries a second.
    pub(crate) const CAPACITY: f64 = CONNECTIONS as f64 / QUERY_TIME.as_secs_f64();

    pub(super) fn new() -> Self {
        Self(Arc::new(Inner {
            connections: Semaphore::new(CONNECTIONS),
            tables: Mutex::default(),
        }))
    }

    /// Like a real database, it finishes a query that nobody is waiting for any more.
    pub(super) async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Tables) -> T + Send + 'static,
    ) -> T {
        let database = self.0.clone();
        let running = tokio::spawn(async move {
            let _connection = database.connections.acquire().await;
            tokio::time::sleep(QUERY_TIME).await;
            query(&mut database.tables.lock())
        });
        running.await.expect("queries do not panic")
    }

    /// Looks without queueing, for the sale's final count.
    pub(crate) fn has_review(&self, product: u32, text: &str) -> bool {
        let tables = self.0.tables.lock();
        tables
            .reviews
            .get(&product)
            .is_some_and(|reviews| reviews.contains(text))
    }
}
