//! Fleet-wide rate limits on Redis, Valkey and Redis Cluster.
//!
//! Give a limit a name and a [`RedisStore`], and every node that does the same spends one budget.
//!
//! ```
//! use floodwall_rate::{Rate, RateLimitConfig};
//! use floodwall_redis::{OnError, RedisConfig};
//!
//! let store = RedisConfig::new("redis://cache.example")
//!     .on_error(OnError::Local)
//!     .build()?;
//! let limit = RateLimitConfig::new(Rate::per_minute(600))
//!     .name("per-user")
//!     .store(&store)
//!     .build()?;
//! assert_eq!(store.stats().calls, 0);
//! # Ok::<_, floodwall_core::ConfigError>(())
//! ```
//!
//! A request is one call of a script, on the store's clock. If the store fails or is slow,
//! [`OnError`] decides until it is back. A request that is dropped during its call is given back.

mod address;
mod client;
mod config;
mod corrections;
mod engine;
mod heartbeat;
#[cfg(feature = "journal")]
mod journal;
mod lease;
mod location;
mod memo;
mod script;
mod stats;
mod store;

pub use self::config::{OnError, RedisConfig};
pub use self::stats::{Health, RedisStats, ServerStats};
pub use self::store::RedisStore;
