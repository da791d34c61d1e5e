//! One claimed write's turn: it is run, and what came of that is stored.

use std::future::{pending, poll_fn};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use floodwall_core::{Rank, Timestamp};
use floodwall_http::__private::{Prepaid, Unserved};
use futures_util::FutureExt;
use http::Request;
use http_body_util::Full;
use parking_lot::Mutex;

use super::answer::Answer;
use super::arrival::Arrival;
use super::context::Context;
use super::deferrals::Setup;
use super::order::Place;
use super::pace::Health;
use super::replayed;
use super::retry::{Attempt, FIRST_RETRY};
use crate::journal::storage::{Claim, Ending};
use crate::shared::Shared;
use crate::substitute::BoxFuture;

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(60);
/// How long to leave the storage alone after it has failed.
const STORAGE_RETRY: Duration = Duration::from_millis(250);
/// How long a write that may have met an older release waits for a replica that knows its route.
const DEPLOY_TIME: Duration = Duration::from_secs(15 * 60);
const MISROUTED: &str = "it did not reach its route: give run_deferred the whole router";

/// One call of the app.
pub(super) type Ask = Box<dyn FnOnce(Request<Full<Bytes>>) -> BoxFuture<Answer> + Send>;

pub(super) struct Turn {
    shared: Arc<Shared>,
    setup: Arc<Setup>,
    claim: Box<Claim>,
    /// When the request that made or last renewed the claim was sent.
    renewed_at: Mutex<Timestamp>,
}

impl Turn {
    pub(super) fn new(
        shared: Arc<Shared>,
        setup: Arc<Setup>,
        claim: Box<Claim>,
        asked_at: Timestamp,
    ) -> Self {
        let renewed_at = Mutex::new(asked_at);
        Self {
            shared,
            setup,
            claim,
            renewed_at,
        }
    }

    /// Given a delay in place of `ask`, it hands the write back unrun, to be due after that.
    pub(super) async fn take(self, ask: Result<Ask, Duration>) -> Health {
        let ended = match ask {
            Ok(ask) => (self.while_claimed(self.run(ask)).await).ok_or(Duration::ZERO),
            Err(delay) => Err(delay),
        };
        let (ending, health) = ended.unwrap_or_else(|it| (Ending::Released(it), Health::Unknown));
        self.record(&ending).await;
        health
    }

    /// Drops `work` once another replica could have the lane. The time is checked before each poll,
    /// so a process that wakes from a stall does not go on with it.
    async fn while_claimed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, mut renewing) = (pin!(work), pin!(self.renew()));
        let output = poll_fn(|cx| {
            if self.has_lapsed() || renewing.as_mut().poll(cx).is_ready() {
                return Poll::Ready(None);
            }
            work.as_mut().poll(cx).map(Some)
        });
        output.await.or_else(|| {
            let id = self.claim.stored.write.id.as_str();
            tracing::warn!(id, "a deferred write is cut off, as its claim has lapsed");
            None
        })
    }

    /// It ends when the claim is lost.
    async fn renew(&self) {
        let (storage, lease) = (&self.setup.journal.storage, self.setup.lease);
        if !storage.is_shared() {
            return pending().await;
        }
        let mut pause = lease / 4;
        while !self.has_lapsed() {
            self.shared.clock.sleep(pause).await;
            let asked_at = self.shared.clock.now();
            pause = match storage.renew(&self.claim, lease).await {
                Ok(false) => return,
                Ok(true) => {
                    *self.renewed_at.lock() = asked_at;
                    lease / 4
                }
                Err(_) => STORAGE_RETRY,
            };
        }
    }

    /// A tenth of the lease is left for clocks that run at different speeds.
    fn has_lapsed(&self) -> bool {
        let held_for = self.shared.clock.now().since(*self.renewed_at.lock());
        self.setup.journal.storage.is_shared() && held_for >= self.setup.lease / 10 * 9
    }

    async fn run(&self, ask: Ask) -> (Ending, Health) {
        let (stored, setup) = (&self.claim.stored, &*self.setup);
        if let Some(ending) = self.attempt().obstacle() {
            return (ending, Health::Unknown);
        }
        let context = Context::decode(&stored.write.context);
        let place = Place {
            lane: stored.write.lane,
            caller: stored.write.caller,
            legacy_key: context.as_ref().map_or(0, |context| context.legacy_key),
        };
        let ahead = match place.ahead(setup, stored.position).await {
            Ok(ahead) if !ahead.has_waiting => ahead,
            _ => return (Ending::Released(FIRST_RETRY), Health::Unknown),
        };
        let has_route = context.as_ref().is_some_and(Context::has_route);
        let is_shared = setup.journal.storage.is_shared();
        let Some((request, arrival)) = self.request(context) else {
            let unreadable =
                (self.attempt()).set_aside(stored.progress.attempts, "unreadable".into());
            return (unreadable, Health::Unknown);
        };
        let started = setup.journal.now();
        let may_be_new = is_shared && started.since(stored.progress.queued_at) < DEPLOY_TIME;
        let answer = match (self.call(ask, request).await, arrival.route()) {
            (Answer::Done, Some(route)) => {
                setup.successes.note(route, started);
                Answer::Done
            }
            // Something else has answered, such as a fallback outside the layer.
            (Answer::Done, None) => Answer::Invalid(MISROUTED.into()),
            // Another replica may run a release that has the route.
            _ if arrival.was_misrouted() && is_shared => Answer::Later(MISROUTED.into(), None),
            _ if arrival.was_misrouted() => Answer::Invalid(MISROUTED.into()),
            (Answer::NotFound(problem), route) if may_be_new && (route.is_none() || !has_route) => {
                Answer::Later(problem, None)
            }
            (Answer::NoMethod(problem), _) if may_be_new => Answer::Later(problem, None),
            (answer, _) => answer,
        };
        if matches!(answer, Answer::Done)
            && let Err(error) = ahead.overtake(setup, stored.position).await
        {
            tracing::error!(%error, "the journal cannot record that a write is overtaken");
        }
        let last_success =
            (arrival.route()).map_or(Timestamp::EPOCH, |it| setup.successes.last(it));
        (self.attempt()).end(answer, last_success, setup.max_attempts)
    }

    fn request(&self, context: Option<Context>) -> Option<(Request<Full<Bytes>>, Arrival)> {
        let stored = &self.claim.stored;
        let credentials = self.setup.credentials.of(&stored.write.id);
        let mut request = replayed::to_request(stored, context.as_ref(), &credentials)?;
        let arrival = Arrival::new(Arc::clone(&self.shared), context, credentials);
        // An earlier attempt may have had part of the charge back, and none may have it twice.
        let age = match stored.progress.problem {
            None => self.setup.journal.now().since(stored.write.accepted_at),
            Some(_) => Duration::MAX,
        };
        let extensions = request.extensions_mut();
        extensions.insert(arrival.clone());
        extensions.insert(Unserved);
        extensions.insert(Prepaid(age));
        Some((request, arrival))
    }

    async fn call(&self, ask: Ask, request: Request<Full<Bytes>>) -> Answer {
        tokio::select! {
            biased;
            answer = AssertUnwindSafe(Rank::LAST.scope(ask(request))).catch_unwind() => {
                answer.unwrap_or_else(|_| Answer::Failed("the handler panicked".into(), None))
            }
            () = self.shared.clock.sleep(ATTEMPT_TIMEOUT) => {
                Answer::Failed("timed out".into(), None)
            }
        }
    }

    /// The lane must not go on until a crash could no longer repeat this write.
    async fn record(&self, ending: &Ending) {
        let (write, clock) = (&self.claim.stored.write, &self.shared.clock);
        let (id, tier) = (write.id.as_str(), write.tier.as_str());
        let since = clock.now();
        while let Err(error) = self.setup.journal.storage.finish(&self.claim, ending).await {
            let must_end =
                self.setup.journal.storage.is_shared() || self.shared.deferrals.has_stopped();
            if must_end && clock.now().since(since) >= self.setup.lease {
                return tracing::error!(id, tier, %error, "a deferred write may run again");
            }
            clock.sleep(STORAGE_RETRY).await;
        }
        if let Ending::SetAside(progress) = ending {
            let problem = progress.problem.as_deref();
            tracing::warn!(id, tier, problem, "a deferred write is set aside");
        }
        if matches!(ending, Ending::Done | Ending::SetAside(_)) {
            self.setup.credentials.forget(id);
        }
    }

    fn attempt(&self) -> Attempt<'_> {
        let (stored, now) = (&self.claim.stored, self.setup.journal.now());
        Attempt { stored, now }
    }
}
