use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use http_body_util::Full;
use tower_service::Service;

use super::Guard;

impl Guard {
    /// Runs deferred writes through `app`, each at least once and at the lowest rank. Spawn it.
    ///
    /// `app` is the whole router with this guard on it, and without authentication, since the
    /// journal keeps no credentials. Writes are deferred only once this future exists. It ends
    /// only at a [`shutdown`](Self::shutdown), since a reload can bring a journal. Without the feature
    /// `journal` or `redis` it has nothing to do, and never ends.
    pub fn run_deferred<S, B>(
        &self,
        app: S,
    ) -> impl Future<Output = ()> + Send + 'static + use<S, B>
    where
        S: Service<Request<Full<Bytes>>, Response = Response<B>, Future: Send>,
        S: Clone + Send + 'static,
        B: Body<Data = Bytes> + Send + 'static,
    {
        #[cfg(any(feature = "journal", feature = "redis"))]
        return self.degrade().run_deferred(app);
        #[cfg(not(any(feature = "journal", feature = "redis")))]
        {
            drop(app);
            std::future::pending()
        }
    }

    /// Stops cleanly: it lets the deferred writes that are running finish, lets go of the journal,
    /// sends what the store has yet to hear, and stops counting as a node. Call it once the server has stopped.
    ///
    /// It takes as long as the slowest of those writes, which gets 60 s. From then on this process
    /// runs none, and defers none into a file.
    pub async fn shutdown(&self) {
        #[cfg(any(feature = "journal", feature = "redis"))]
        self.degrade().shutdown().await;
        #[cfg(feature = "redis")]
        if let Some(store) = self.store() {
            store.shutdown().await;
        }
    }
}
