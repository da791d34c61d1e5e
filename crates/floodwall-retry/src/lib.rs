//! Retries that do not make an outage worse.
//!
//! [`RetryPolicy`] is a policy for tower's `Retry`. It repeats only safe requests, never one that
//! floodwall refused, waits as long as the upstream asks, and draws on tower's retry budget.
//!
//! tower can repeat only what it can clone, which the bodies of tonic, reqwest and axum are not. So
//! the policy also has the client methods of a mechanism, whose layers keep a copy of the body.
//!
//! ```
//! use bytes::Bytes;
//! use floodwall_core::BoxError;
//! use floodwall_http::ForHttp;
//! use floodwall_retry::RetryPolicy;
//! use http::{Request, Response};
//! use http_body_util::Full;
//! use tower::{Layer, ServiceExt, service_fn};
//! # use std::sync::atomic::{AtomicU32, Ordering};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
//! static CALLS: AtomicU32 = AtomicU32::new(0);
//! let flaky = service_fn(|_: Request<Full<Bytes>>| async {
//!     let status = if CALLS.fetch_add(1, Ordering::SeqCst) == 0 { 503 } else { 200 };
//!     Response::builder().status(status).body(String::new())
//! });
//!
//! let client = RetryPolicy::default().for_http_client().layer(flaky);
//! let response = client.oneshot(Request::new(Full::default())).await?;
//! assert_eq!(response.status(), 200);
//! # Ok(()) }
//! ```
//!
//! Put retries outside limits and breakers, so that each attempt is limited and counted, and inside
//! fallbacks and the overall timeout.

mod layer;
mod policy;

pub use self::layer::{Resend, RetryLayer, Retrying};
pub use self::policy::RetryPolicy;
