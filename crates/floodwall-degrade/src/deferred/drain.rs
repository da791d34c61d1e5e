//! Runs deferred writes. It starts with one at a time and adds one for each that is answered. At
//! any refusal or failure it goes back to one and pauses, so that it causes no overload itself.

use std::future::{pending, poll_fn};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use floodwall_core::{Clock, Code, Name, Rank, Reason, Rejection, Side, Timestamp};
use floodwall_http::__private::{Fault, grpc};
use floodwall_http::Substituted;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use http::{Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use tower_service::Service;

use super::deferrals::Setup;
use crate::Degrade;
use crate::journal::{AttemptResult, Health, Journal, OrderingKey, Queued};
use crate::shared::Shared;
use crate::substitute::BoxFuture;

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);
/// How long to leave the journal's file alone after it has failed.
const DISK_RETRY: Duration = Duration::from_secs(1);
/// The gRPC status of a transaction that lost a race, and may win the next.
const ABORTED: u8 = 10;

/// One call of the app.
type Ask = Box<dyn FnOnce(Request<Full<Bytes>>) -> BoxFuture<Answer> + Send>;

impl Degrade {
    /// The journal, if the settings name one.
    pub fn journal(&self) -> Option<Journal> {
        self.shared().deferrals.journal()
    }

    /// Runs deferred writes through `app`, each at least once, at [`Rank::LAST`]. It never ends.
    ///
    /// Writes are deferred only while this future exists. `app` is the whole router with this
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
        Drainer::new(Arc::clone(self.shared())).run(Box::new(move || {
            let app = app.clone();
            Box::new(|request| Box::pin(ask(app, request)))
        }))
    }
}

/// Counts as one who drains the journal for as long as it lives.
struct Drainer(Arc<Shared>);

impl Drainer {
    fn new(shared: Arc<Shared>) -> Self {
        shared.deferrals.drainers.fetch_add(1, Ordering::AcqRel);
        Self(shared)
    }

    async fn run(self, new_ask: Box<dyn Fn() -> Ask + Send>) {
        let (clock, deferrals) = (&self.0.clock, &self.0.deferrals);
        let mut turns = FuturesUnordered::new();
        let mut window = 1;
        loop {
            let reconfigured = deferrals.reconfigured.notified();
            let Some(setup) = deferrals.current.load_full() else {
                turns.clear();
                reconfigured.await;
                continue;
            };
            let index = setup.journal.index();
            let changed = index.changed.notified();
            let mut due = None;
            window = setup.concurrency.min(window);
            while turns.len() < window && due.is_none() {
                match index.backlog(|backlog| backlog.next_turn(clock.now())) {
                    Ok((tier, lane)) => turns.push(Turn::new(&setup, tier, lane).take(new_ask())),
                    Err(later) => due = Some(later),
                }
            }
            tokio::select! {
                Some(health) = turns.next() => match health {
                    Health::Good => window += 1,
                    Health::Poor => window = 1,
                    Health::Unknown => {}
                },
                () = sleep_until(clock, due) => {}
                () = changed => {}
                () = reconfigured => {}
            }
        }
    }
}

impl Drop for Drainer {
    fn drop(&mut self) {
        self.0.deferrals.drainers.fetch_sub(1, Ordering::AcqRel);
    }
}

/// A lane's turn to run its first write. Dropping it lines the lane up again.
struct Turn {
    setup: Arc<Setup>,
    tier: Name,
    lane: OrderingKey,
    health: Health,
    delay: Duration,
}

/// How the app took a write.
enum Answer {
    Done,
    /// floodwall kept it from the app, so this was no attempt.
    Refused,
    /// Another attempt would get the same answer.
    Invalid(String),
    Failed(String),
}

impl Turn {
    fn new(setup: &Arc<Setup>, tier: Name, lane: OrderingKey) -> Self {
        Self {
            setup: Arc::clone(setup),
            tier,
            lane,
            health: Health::Unknown,
            delay: Duration::ZERO,
        }
    }

    async fn take(mut self, ask: Ask) -> Health {
        let (journal, lane) = (self.setup.journal.clone(), self.lane);
        let Some(position) = journal.index().backlog(|backlog| backlog.first(lane)) else {
            return self.health;
        };
        match journal.run(move |store, _| store.load(position)).await {
            Ok(Some(queued)) => {
                let result = self.attempt(&queued, ask, &journal.clock).await;
                // The lane must not go on until a crash could no longer repeat this write.
                while let Some(result) = &result
                    && !journal.writer.settle(queued.position, result.clone()).await
                {
                    journal.clock.sleep(DISK_RETRY).await;
                }
            }
            Ok(None) => {}
            Err(error) => {
                tracing::error!(%error, "the journal cannot be read");
                (self.health, self.delay) = (Health::Poor, DISK_RETRY);
            }
        }
        self.health
    }

    async fn attempt(&mut self, queued: &Queued, ask: Ask, clock: &Clock) -> Option<AttemptResult> {
        let set_aside = |attempts, problem: String| {
            let (id, tier) = (queued.write.id.as_str(), queued.write.tier.as_str());
            tracing::warn!(id, tier, problem, "a deferred write is set aside");
            Some(AttemptResult::Kept {
                attempts,
                set_aside: true,
                problem,
            })
        };
        if clock.utc(clock.now()) > queued.expires_at {
            return set_aside(queued.attempts, "expired".into());
        }
        let Some(request) = queued.write.to_request().filter(|_| queued.is_sound) else {
            return set_aside(queued.attempts, "unreadable".into());
        };
        let answer = tokio::select! {
            biased;
            answer = AssertUnwindSafe(Rank::LAST.scope(ask(request))).catch_unwind() => {
                answer.unwrap_or_else(|_| Answer::Failed("the handler panicked".into()))
            }
            () = clock.sleep(ATTEMPT_TIMEOUT) => Answer::Failed("timed out".into()),
        };
        self.health = match answer {
            Answer::Done | Answer::Invalid(_) => Health::Good,
            Answer::Refused | Answer::Failed(_) => Health::Poor,
        };
        let attempts = queued.attempts.saturating_add(1);
        match answer {
            Answer::Done => Some(AttemptResult::Done),
            Answer::Refused => None,
            Answer::Failed(problem) if attempts < self.setup.max_attempts => {
                let factor = 2u32.saturating_pow(queued.attempts);
                self.delay = FIRST_RETRY.saturating_mul(factor).min(LONGEST_RETRY);
                Some(AttemptResult::Kept {
                    attempts,
                    set_aside: false,
                    problem,
                })
            }
            Answer::Failed(problem) | Answer::Invalid(problem) => set_aside(attempts, problem),
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let (index, now) = (self.setup.journal.index(), self.setup.journal.clock.now());
        let turn = (&self.tier, self.lane);
        index.backlog(|backlog| backlog.end_turn(turn, self.health, self.delay, now));
        index.changed.notify_waiters();
    }
}

/// Sends a write to the app, and reads the answer to its end, as a caller would have.
async fn ask<S, B>(mut app: S, request: Request<Full<Bytes>>) -> Answer
where
    S: Service<Request<Full<Bytes>>, Response = Response<B>>,
    B: Body<Data = Bytes>,
{
    let broken = || Answer::Failed("the app gave an error".into());
    if poll_fn(|cx| app.poll_ready(cx)).await.is_err() {
        return broken();
    }
    let answer = app.call(request).await.ok();
    let Some((head, body)) = answer.map(Response::into_parts) else {
        return broken();
    };
    if let Some(rejection) = head.extensions.get::<Rejection>() {
        // The status says nothing: the user can choose it, and gRPC's is always 200.
        return match rejection.reason() {
            Reason::TooCostly
            | Reason::MissingKey
            | Reason::BodyTooLarge
            | Reason::BodyCompressed => Answer::Invalid(rejection.to_string()),
            _ => Answer::Refused,
        };
    }
    if head.extensions.get::<Substituted>().is_some() {
        return Answer::Refused;
    }
    let mut code = grpc::status(&head.headers);
    let mut body = pin!(body);
    while let Some(frame) = body.frame().await.map(Result::ok) {
        let Some(frame) = frame else { return broken() };
        code = frame.trailers_ref().and_then(grpc::status).or(code);
    }
    let is_grpc = head.status.is_success() && grpc::Flavor::of(&head.headers).is_some();
    let (code, problem) = match (is_grpc, code, head.status.as_u16()) {
        (true, None, _) => return broken(),
        (true, Some(code), _) => (Code::Grpc(code), format!("gRPC status {code}")),
        (false, _, status) => (Code::Http(status), format!("status {status}")),
    };
    match code {
        // The redirects ask for the write to be sent elsewhere, so it has not been done.
        Code::Http(301 | 307 | 308 | 400..500) => Answer::Invalid(problem),
        Code::Http(..400) | Code::Grpc(0) => Answer::Done,
        Code::Http(600..) | Code::Grpc(ABORTED) => Answer::Failed(problem),
        _ => match Fault::of(code, &head.headers, Side::Client) {
            Some(_) => Answer::Failed(problem),
            None => Answer::Invalid(problem),
        },
    }
}

async fn sleep_until(clock: &Clock, due: Option<Timestamp>) {
    match due {
        None | Some(Timestamp::MAX) => pending().await,
        Some(due) => clock.sleep_until(due).await,
    }
}
