//! Sends a write to the app, and says how the app took it.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use floodwall_core::{Code, Reason, Rejection, Side};
use floodwall_http::__private::{Fault, grpc, retry_after};
use floodwall_http::Substituted;
use http::{HeaderMap, Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use tower_service::Service;

/// The gRPC status of a transaction that lost a race, and may win the next.
const ABORTED: u8 = 10;
const UNIMPLEMENTED: u8 = 12;
const UNAVAILABLE: u8 = 14;

#[derive(Debug)]
pub(super) enum Answer {
    Done,
    /// floodwall kept it from the app for want of room, so this was no attempt.
    NoRoom,
    /// floodwall kept it from the app for a reason that may be its caller's alone.
    Refused(Option<Duration>),
    /// The app cannot take it now, which is no fault of the write's.
    Later(String, Option<Duration>),
    /// The app has failed, perhaps because of the write.
    Failed(String, Option<Duration>),
    /// The app has no such route, or no such thing: only a matched route tells which.
    NotFound(String),
    /// The app has no such method.
    NoMethod(String),
    /// Another attempt would get the same answer.
    Invalid(String),
}

/// It reads the answer to its end, as a caller would have.
pub(super) async fn ask<S, B>(mut app: S, request: Request<Full<Bytes>>) -> Answer
where
    S: Service<Request<Full<Bytes>>, Response = Response<B>>,
    B: Body<Data = Bytes>,
{
    let broken = || Answer::Failed("the app gave an error".into(), None);
    if poll_fn(|cx| app.poll_ready(cx)).await.is_err() {
        return broken();
    }
    let answer = app.call(request).await.ok();
    let Some((mut head, body)) = answer.map(Response::into_parts) else {
        return broken();
    };
    if let Some(rejection) = head.extensions.get::<Rejection>() {
        return Answer::of_refusal(rejection);
    }
    if head.extensions.get::<Substituted>().is_some() {
        return Answer::NoRoom;
    }
    let mut body = pin!(body);
    while let Some(frame) = body.frame().await.map(Result::ok) {
        let Some(frame) = frame else { return broken() };
        head.headers
            .extend(frame.into_trailers().unwrap_or_default());
    }
    let is_grpc = head.status.is_success() && grpc::Flavor::of(&head.headers).is_some();
    match (is_grpc, grpc::status(&head.headers), head.status.as_u16()) {
        (true, None, _) => broken(),
        (true, Some(code), _) => Answer::of(
            Code::Grpc(code),
            &head.headers,
            format!("gRPC status {code}"),
        ),
        (false, _, code) => Answer::of(Code::Http(code), &head.headers, format!("status {code}")),
    }
}

impl Answer {
    /// The status says nothing: the user can choose it, and gRPC's is always 200.
    fn of_refusal(rejection: &Rejection) -> Self {
        match rejection.reason() {
            Reason::TooCostly
            | Reason::MissingKey
            | Reason::BodyTooLarge
            | Reason::BodyCompressed => Self::Invalid(rejection.to_string()),
            // A circuit can be one caller's, and can be closed before its time.
            Reason::CircuitOpen => Self::Refused(None),
            reason if reason.is_quota() => Self::Refused(rejection.retry_after()),
            _ => Self::NoRoom,
        }
    }

    fn of(code: Code, headers: &HeaderMap, problem: String) -> Self {
        let wait = retry_after(headers);
        match code {
            Code::Http(408 | 425 | 429 | 503) | Code::Grpc(UNAVAILABLE) => {
                Self::Later(problem, wait)
            }
            Code::Http(400..500) if wait.is_some() => Self::Later(problem, wait),
            Code::Http(404) => Self::NotFound(problem),
            Code::Http(405) | Code::Grpc(UNIMPLEMENTED) => Self::NoMethod(problem),
            // The redirects ask for the write to be sent elsewhere, so it has not been done.
            Code::Http(301 | 307 | 308 | 400..500) => Self::Invalid(problem),
            Code::Http(..400) | Code::Grpc(0) => Self::Done,
            Code::Http(600..) | Code::Grpc(ABORTED) => Self::Failed(problem, wait),
            _ => match Fault::of(code, headers, Side::Client) {
                Some(Fault::Throttled | Fault::Shed) => Self::Later(problem, wait),
                Some(_) => Self::Failed(problem, wait),
                None => Self::Invalid(problem),
            },
        }
    }
}
