//! What an app calls.

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use http_body_util::Full;
use tower_service::Service;

use super::answer::ask;
use super::drain::Drainer;
use super::turn::Ask;
use crate::Degrade;
use crate::journal::Journal;

impl Degrade {
    /// The journal, if the settings name one.
    pub fn journal(&self) -> Option<Journal> {
        Some(self.shared().deferrals.setup()?.journal.clone())
    }

    /// Runs deferred writes through `app`, each at least once, at
    /// [`Rank::LAST`](floodwall_core::Rank::LAST). It ends only at a [`shutdown`](Self::shutdown).
    ///
    /// Writes are deferred only once this future exists. `app` is the whole router with this
    /// mechanism's layer on it, and without authentication, as credentials are not kept.
    pub fn run_deferred<S, B>(
        &self,
        app: S,
    ) -> impl Future<Output = ()> + Send + 'static + use<S, B>
    where
        S: Service<Request<Full<Bytes>>, Response = Response<B>, Future: Send>,
        S: Clone + Send + 'static,
        B: Body<Data = Bytes> + Send + 'static,
    {
        let new_ask = move || -> Ask {
            let app = app.clone();
            Box::new(|request| Box::pin(ask(app, request)))
        };
        Drainer::new(self.clone(), Box::new(new_ask)).run()
    }

    /// Lets the deferred writes that are running finish, starts no more, and lets go of the journal's
    /// file. Call it once the server has stopped. It takes as long as the slowest of those writes,
    /// which gets 60 s.
    pub async fn shutdown(&self) {
        self.shared().deferrals.stop().await;
    }
}
