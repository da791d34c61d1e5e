//! Tower layers that keep a service useful under overload and failure.
//!
//! ```
//! use axum::{Router, routing::post};
//! use floodwall::prelude::*;
//!
//! let limit = RateLimit::new("100/s".parse()?).per(client_ip());
//! let admission = Admission::default().class(1, attr("plan").is("gold"));
//!
//! let app: Router = Router::new()
//!     .route("/pay", post("paid"))
//!     .layer(admission.for_server())
//!     .layer(limit.for_server());
//! # Ok::<_, floodwall::ConfigError>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | hold callers to a quota | [`RateLimit`](rate::RateLimit) |
//! | bound the work in flight | [`ConcurrencyLimit`](concurrency::ConcurrencyLimit) |
//! | find the service's limit, and serve the important requests first | [`Admission`](priority::Admission) |
//! | stop calling a service that fails | [`Breaker`](breaker::Breaker) |
//! | answer from a cache or a fallback, or keep writes for later | [`Degrade`](degrade::Degrade) |
//! | do all of these from one file that can change | [`Guard`] |
//!
//! Each is a cheap handle whose clones share their state. It gives a layer for a server with
//! `for_server()`, and for a client with `for_http_client()`, `for_grpc_client()` (feature `tonic`)
//! or `for_reqwest()` (feature `reqwest`). All but `Guard` also fit any other tower service, with
//! `for_service()`.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `axum` (default) | axum's connection info, routes and bodies |
//! | `pressure` (default) | an admission limit that follows CPU and memory |
//! | `tonic` | `for_grpc_client()`, and tonic's connection info and bodies |
//! | `reqwest` | `for_reqwest()`, and reqwest's bodies |
//! | `journal` | writes that are kept on disk and run later (SQLite, bundled) |
//! | `redis` | limits and deferred writes that a fleet shares |
//! | `admin` | a status API, metrics and a dashboard |
//! | `schema` | the policy's JSON Schema |
//! | `full` | all of these |

mod switched_off;

#[cfg(feature = "admin")]
pub use floodwall_admin as admin;
pub use floodwall_breaker as breaker;
pub use floodwall_concurrency as concurrency;
pub use floodwall_core as core;
#[doc(no_inline)]
pub use floodwall_core::{ConfigError, Error, Reason, Rejection};
pub use floodwall_degrade as degrade;
pub use floodwall_guard as guard;
#[doc(no_inline)]
pub use floodwall_guard::Guard;
pub use floodwall_http as http;
pub use floodwall_priority as priority;
pub use floodwall_rate as rate;
#[cfg(feature = "redis")]
pub use floodwall_redis as redis;
#[cfg(feature = "reqwest")]
pub use floodwall_reqwest as reqwest;
pub use floodwall_retry as retry;
#[cfg(feature = "tonic")]
pub use floodwall_tonic as tonic;

/// What most programs need, for `use floodwall::prelude::*`.
pub mod prelude {
    pub use floodwall_breaker::{Breaker, BreakerConfig, Throttle, ThrottleConfig};
    pub use floodwall_concurrency::{ConcurrencyLimit, ConcurrencyLimitConfig};
    pub use floodwall_core::{
        CallContext, ForService, Mechanism, Missing, Mode, Outcome, Rank, Reason, Rejection,
    };
    pub use floodwall_degrade::{Degrade, DegradeConfig, Fallback, Reads, Tier, Writes};
    pub use floodwall_guard::Guard;
    pub use floodwall_http::{
        Attrs, ForHttp, Head, Propagate, RankTrust, attr, client_ip, cookie, form, header, host,
        json, method, path, query, route,
    };
    pub use floodwall_priority::{Admission, AdmissionConfig};
    pub use floodwall_rate::{Algorithm, Bill, Rate, RateLimit, RateLimitConfig};
    #[cfg(feature = "redis")]
    pub use floodwall_redis::{RedisConfig, RedisStore};
    #[cfg(feature = "reqwest")]
    pub use floodwall_reqwest::ForReqwest;
    pub use floodwall_retry::RetryPolicy;
    #[cfg(feature = "tonic")]
    pub use floodwall_tonic::{BoxChannel, ForGrpcClient};

    #[cfg(not(feature = "reqwest"))]
    pub use crate::switched_off::reqwest::ForReqwest;
    #[cfg(not(feature = "tonic"))]
    pub use crate::switched_off::tonic::ForGrpcClient;
}
