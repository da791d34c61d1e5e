use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use floodwall_core::{BoxError, Clock, Code, Error, Rejection, Side, Sleep, Timestamp};
use floodwall_http::__private::grpc::{self, PUSHBACK};
use floodwall_http::__private::{Fault, is_ours, retry_after, timeout};
use floodwall_http::Head;
use http::{HeaderMap, Request, Response};
use http_body::Body;
use tower::retry::Policy;
use tower::retry::budget::{Budget, TpsBudget};

type IsSafe = Arc<dyn Fn(&Head) -> bool + Send + Sync>;
type IsPassing = Arc<dyn Fn(Code) -> bool + Send + Sync>;

/// Says which calls tower's `Retry` repeats, and when. Clones share one budget.
///
/// A request is repeated only if all of this holds:
///
/// - It is safe: its method is GET, HEAD, OPTIONS or TRACE, or it is named with
///   [`grpc_methods`](Self::grpc_methods) or [`safe_when`](Self::safe_when).
/// - It met a transport error, 502, 503, 504 or gRPC's `UNAVAILABLE`; or 429 or
///   `RESOURCE_EXHAUSTED` with a time to come back. A gRPC call that fails in its trailers has
///   begun to answer, and is not repeated.
/// - The answer is not floodwall's own refusal or substitute, nor has a negative pushback.
/// - Attempts and budget are left, and the wait fits in [`max_wait`](Self::max_wait) and in the
///   call's `grpc-timeout` or `floodwall-timeout-ms`, which each attempt gets the rest of.
///
/// Otherwise the caller gets the last answer, as it came. That is a refusal if a layer further in
/// refused the last attempt, though earlier ones were sent.
///
/// With `tower::retry::RetryLayer` it fits any `http::Request` whose body is `Clone`, round a
/// service that fails with [`Error`] or [`BoxError`]. For other bodies use `for_http_client()`,
/// `for_grpc_client()` or `for_reqwest()`.
#[derive(Clone)]
#[must_use]
pub struct RetryPolicy {
    settings: Arc<Settings>,
    // `Retry` gives each request a clone of the policy, so these two are about one request.
    retries: u32,
    /// The time up to which the request's deadline has been shortened.
    charged: Timestamp,
}

#[derive(Clone)]
struct Settings {
    attempts: u32,
    first_backoff: Duration,
    max_backoff: Duration,
    max_wait: Duration,
    max_body: usize,
    safe: Vec<IsSafe>,
    passing: Option<IsPassing>,
    budget: Arc<dyn Budget + Send + Sync>,
    clock: Clock,
}

impl RetryPolicy {
    /// The most times that a request is sent, the first included. The default is 3.
    pub fn attempts(self, attempts: u32) -> Self {
        self.with(|settings| settings.attempts = attempts)
    }

    /// The wait before the first retry, which doubles up to `max`. Each wait is a random time from
    /// half of that to all of it. The defaults are 100 ms and 2 s.
    pub fn backoff(self, first: Duration, max: Duration) -> Self {
        self.with(|settings| (settings.first_backoff, settings.max_backoff) = (first, max))
    }

    /// The longest `Retry-After` or pushback to wait for. The default is 10 s.
    pub fn max_wait(self, time: Duration) -> Self {
        self.with(|settings| settings.max_wait = time)
    }

    /// The longest request body that is copied, in bytes. A longer one is sent once. The default is
    /// 64 KiB.
    pub fn max_body(self, bytes: u64) -> Self {
        self.with(|settings| settings.max_body = bytes.try_into().unwrap_or(usize::MAX))
    }

    /// The budget that safe requests pay into and retries draw on. The default is tower's: a fifth
    /// of the last 10 s of requests, and 10 a second besides.
    pub fn budget(self, budget: impl Budget + Send + Sync + 'static) -> Self {
        self.with(|settings| settings.budget = Arc::new(budget))
    }

    /// Names gRPC methods that are safe to repeat, each as `package.Service/Method`.
    pub fn grpc_methods(self, methods: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let path = |method: &str| format!("/{}", method.trim_start_matches('/'));
        let paths: Vec<_> = methods
            .into_iter()
            .map(|name| path(name.as_ref()))
            .collect();
        self.safe_when(move |head| paths.iter().any(|path| head.uri().path().ends_with(path)))
    }

    /// Also takes a request as safe to repeat if `is_safe` says so, say for its `Idempotency-Key`.
    pub fn safe_when(self, is_safe: impl Fn(&Head) -> bool + Send + Sync + 'static) -> Self {
        self.with(|settings| settings.safe.push(Arc::new(is_safe)))
    }

    /// Chooses the answers that are worth another attempt, in place of the usual ones.
    pub fn retry_on(self, is_passing: impl Fn(Code) -> bool + Send + Sync + 'static) -> Self {
        self.with(|settings| settings.passing = Some(Arc::new(is_passing)))
    }

    /// The clock to wait by.
    pub fn clock(self, clock: impl Into<Clock>) -> Self {
        self.with(|settings| settings.clock = clock.into())
    }

    pub(crate) fn body_limit(&self) -> usize {
        self.settings.max_body
    }

    pub(crate) fn may_repeat(&self, request: &Head) -> bool {
        let named = || self.settings.safe.iter().any(|is_safe| is_safe(request));
        self.settings.attempts > 1 && (request.method().is_safe() || named())
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.settings));
        self
    }

    fn copy<B: Body + Clone + 'static>(&mut self, request: &Request<B>) -> Option<Request<B>> {
        if self.retries == 0 {
            self.charged = self.settings.clock.now();
        }
        self.may_repeat(Head::of(request)).then(|| request.clone())
    }

    fn plan<R>(
        &mut self,
        request: &mut HeaderMap,
        result: Result<&Response<R>, &(dyn std::error::Error + 'static)>,
    ) -> Option<Sleep> {
        let settings = &self.settings;
        if self.retries == 0 {
            settings.budget.deposit();
        }
        let wait = match result {
            _ if self.retries + 1 >= settings.attempts => None,
            Ok(response) if is_ours(response.extensions()) => None,
            Ok(response) => self.wait_after(code(response), response.headers()),
            Err(error) if Rejection::find(error).is_some() => None,
            Err(_) => self.wait_after(Code::Transport, &HeaderMap::new()),
        }?;
        let next = settings.clock.now() + wait;
        if !spend(request, next.since(self.charged)) || !settings.budget.withdraw() {
            return None;
        }
        self.retries += 1;
        self.charged = next;
        Some(settings.clock.sleep_until(next))
    }

    /// How long to wait after this answer, if it is worth another attempt.
    fn wait_after(&self, code: Code, headers: &HeaderMap) -> Option<Duration> {
        let (settings, asked) = (&self.settings, retry_after(headers));
        let passing = match (&settings.passing, Fault::of(code, headers, Side::Client)) {
            (Some(is_passing), _) => is_passing(code),
            (None, Some(Fault::Throttled | Fault::Shed)) => asked.is_some(),
            (None, fault) => fault == Some(Fault::Unavailable),
        };
        let doubled = (settings.first_backoff).saturating_mul(2_u32.saturating_pow(self.retries));
        let half = doubled.min(settings.max_backoff) / 2;
        // Callers that were all told the same time must not all come back at once either.
        let jitter = half.mul_f64(fastrand::f64());
        match asked {
            _ if !passing => None,
            Some(asked) => (asked <= settings.max_wait).then(|| asked.saturating_add(jitter)),
            // A pushback that is negative or unreadable means "do not retry".
            None if headers.contains_key(PUSHBACK) => None,
            None => Some(half.saturating_add(jitter)),
        }
    }
}

impl Default for RetryPolicy {
    fn default() -> Self {
        let settings = Settings {
            attempts: 3,
            first_backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(2),
            max_wait: Duration::from_secs(10),
            max_body: 64 * 1024,
            safe: Vec::new(),
            passing: None,
            budget: Arc::new(TpsBudget::default()),
            clock: Clock::system(),
        };
        Self {
            settings: Arc::new(settings),
            retries: 0,
            charged: Timestamp::EPOCH,
        }
    }
}

impl<B: Body + Clone + 'static, R> Policy<Request<B>, Response<R>, Error> for RetryPolicy {
    type Future = Sleep;

    fn retry(
        &mut self,
        request: &mut Request<B>,
        result: &mut Result<Response<R>, Error>,
    ) -> Option<Sleep> {
        self.plan(
            request.headers_mut(),
            result.as_ref().map_err(|error| error as _),
        )
    }

    fn clone_request(&mut self, request: &Request<B>) -> Option<Request<B>> {
        self.copy(request)
    }
}

impl<B: Body + Clone + 'static, R> Policy<Request<B>, Response<R>, BoxError> for RetryPolicy {
    type Future = Sleep;

    fn retry(
        &mut self,
        request: &mut Request<B>,
        result: &mut Result<Response<R>, BoxError>,
    ) -> Option<Sleep> {
        self.plan(
            request.headers_mut(),
            result.as_ref().map_err(|error| &**error as _),
        )
    }

    fn clone_request(&mut self, request: &Request<B>) -> Option<Request<B>> {
        self.copy(request)
    }
}

impl fmt::Debug for RetryPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryPolicy")
            .field("attempts", &self.settings.attempts)
            .finish_non_exhaustive()
    }
}

fn code<R>(response: &Response<R>) -> Code {
    grpc::status(response.headers()).map_or(Code::Http(response.status().as_u16()), Code::Grpc)
}

/// Takes `time` off a call's deadline. Returns whether time is left.
fn spend(headers: &mut HeaderMap, time: Duration) -> bool {
    let is_grpc = grpc::Flavor::of(headers).is_some();
    timeout::shorten(headers, is_grpc, time);
    timeout::read(headers, is_grpc) != Some(Duration::ZERO)
}
