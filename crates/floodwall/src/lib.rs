//! Tower layers that keep a service useful under overload and failure.

pub use floodwall_breaker as breaker;
pub use floodwall_concurrency as concurrency;
pub use floodwall_core as core;
pub use floodwall_degrade as degrade;
pub use floodwall_guard as guard;
#[doc(no_inline)]
pub use floodwall_guard::Guard;
pub use floodwall_http as http;
pub use floodwall_priority as priority;
pub use floodwall_rate as rate;
#[cfg(feature = "reqwest")]
pub use floodwall_reqwest as reqwest;
pub use floodwall_retry as retry;
#[cfg(feature = "tonic")]
pub use floodwall_tonic as tonic;

/// What most programs need, for `use floodwall::prelude::*`.
pub mod prelude {
    pub use floodwall_breaker::{Breaker, BreakerConfig, Throttle, ThrottleConfig};
    pub use floodwall_concurrency::{ConcurrencyLimit, ConcurrencyLimitConfig};
    pub use floodwall_core::{ForService, Mechanism, Rank, Reason, Rejection};
    pub use floodwall_degrade::{Degrade, DegradeConfig, Fallback, Reads, Tier, Writes};
    pub use floodwall_guard::Guard;
    pub use floodwall_http::{
        Attrs, ForHttp, Head, attr, client_ip, cookie, form, header, host, json, method, path,
        query, route,
    };
    pub use floodwall_priority::{Admission, AdmissionConfig};
    pub use floodwall_rate::{Algorithm, Rate, RateLimit, RateLimitConfig};
    #[cfg(feature = "reqwest")]
    pub use floodwall_reqwest::ForReqwest;
    pub use floodwall_retry::RetryPolicy;
    #[cfg(feature = "tonic")]
    pub use floodwall_tonic::ForGrpcClient;
}
