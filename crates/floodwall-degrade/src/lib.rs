//! Degradation by tier as a tower layer: stale answers, fallbacks and deferred writes.
//!
//! A [`Tier`] is a set of features with a level of importance. A request is degraded when its level
//! is switched off, when admission or a breaker further in refuses it, when the service fails, or
//! when it passes the tier's timeout. A read then gets the last good response or a [`Fallback`],
//! and a write can be kept and run later: in a file with the feature `journal`, or in Redis.
//!
//! ```
//! use axum::{Router, body::Body, routing::get};
//! use floodwall_degrade::{DegradeConfig, Fallback, Reads, Tier};
//! use floodwall_http::{ForHttp, path};
//! use tower::ServiceExt;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), floodwall_core::BoxError> {
//! let reviews = Tier::new("reviews", 3)
//!     .when(path().matches("/reviews")?)
//!     .reads([Reads::Cache, Reads::Fallback])
//!     .fallback(Fallback::json("[]"));
//! let degrade = DegradeConfig::new().tier(reviews).build()?;
//! let app = Router::new()
//!     .route("/reviews", get(async || r#"["lovely"]"#))
//!     .layer(degrade.for_server());
//!
//! degrade.set_keep(2, None)?;
//! let response = app.oneshot(http::Request::get("/reviews").body(Body::empty())?).await?;
//! assert_eq!(response.headers()["floodwall-degraded"], "fallback");
//! # Ok(()) }
//! ```
//!
//! The layer goes inside authentication and rate limits, and outside breakers and admission, whose
//! refusals it replaces. It runs the service at the tier's level, so admission refuses the least
//! important work first. Dropping its future drops the service's; a write that is already on its
//! way to the journal is still kept.

mod cache;
mod cause;
mod config;
#[cfg(feature = "deferred")]
mod deferred;
mod degrade;
mod digest;
mod fallback;
mod handle;
mod headers;
#[cfg(feature = "deferred")]
mod journal;
mod opaque;
mod order_by;
mod request;
mod role;
mod shared;
mod stats;
mod substitute;
mod switches;
mod tier;
mod tower;

pub use self::cause::{Cause, Degraded};
pub use self::config::DegradeConfig;
#[cfg(feature = "deferred")]
pub use self::deferred::replayed::{DEFERRED_ID_HEADER, Replayed};
pub use self::degrade::Degrade;
pub use self::fallback::Fallback;
pub use self::handle::TierHandle;
#[cfg(feature = "deferred")]
pub use self::journal::{Entry, Journal, JournalError, Selection, SharedJournal};
pub use self::order_by::Unordered;
pub use self::stats::{
    CacheStats, DegradeStats, JournalStats, ManualOverride, SwitchStats, TierStats,
};
pub use self::substitute::DEGRADED_HEADER;
pub use self::tier::{Reads, Tier, Writes};
pub use self::tower::{
    DegradeLayer, DegradeService, NoFallback, PlainFallback, PlainFuture, PlainLayer, PlainService,
    ResponseFuture,
};

/// For floodwall's own crates, and free to change.
#[doc(hidden)]
pub mod __private {
    pub use crate::handle::at_rank;
    pub use crate::request::{TierRequest, deferring_tier};

    /// What floodwall-redis implements.
    #[cfg(feature = "deferred")]
    pub mod storage {
        pub use crate::journal::storage::TierBacklog;
        pub use crate::journal::storage::{Claim, Ending, Next, Oldest, Storage, StorageSettings};
        pub use crate::journal::write::{OrderingKey, Progress, State, StoredWrite, Write};
    }
}
