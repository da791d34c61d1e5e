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
    /// journal keeps no credentials. Writes are deferred only while this future exists. It never
    /// ends, since a reload can bring a journal. Without the feature `journal` it has nothing to do.
    pub fn run_deferred<S, B>(
        &self,
        app: S,
    ) -> impl Future<Output = ()> + Send + 'static + use<S, B>
    where
        S: Service<Request<Full<Bytes>>, Response = Response<B>, Future: Send>,
        S: Clone + Send + 'static,
        B: Body<Data = Bytes> + Send + 'static,
    {
        #[cfg(feature = "journal")]
        return self.degrade().run_deferred(app);
        #[cfg(not(feature = "journal"))]
        {
            drop(app);
            std::future::pending()
        }
    }
}
