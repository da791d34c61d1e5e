//! What an admin watches beside its guard.

use std::collections::HashMap;

use floodwall_breaker::{Breaker, Throttle};
use floodwall_concurrency::ConcurrencyLimit;
use floodwall_degrade::Degrade;
use floodwall_priority::Admission;
use floodwall_rate::RateLimit;
#[cfg(feature = "redis")]
use floodwall_redis::RedisStore;
use indexmap::IndexMap;

/// A layer that [`Admin::register`](crate::Admin::register) takes. It cannot be implemented elsewhere.
#[expect(private_bounds, reason = "the trait is sealed")]
#[diagnostic::on_unimplemented(
    note = "register the handle as it was before `per`, `when` or `for_server`; \
            a `Degrade` goes to `register_degrade`, and a `Guard` to `Admin::new`"
)]
pub trait Registrable: InRegistry {}

pub(crate) trait InRegistry: Clone {
    fn table(registry: &mut Registry) -> &mut IndexMap<String, Self>;
}

#[derive(Clone, Default)]
pub(crate) struct Registry {
    pub(crate) rate_limits: IndexMap<String, RateLimit>,
    pub(crate) concurrency_limits: IndexMap<String, ConcurrencyLimit>,
    pub(crate) breakers: IndexMap<String, Breaker>,
    pub(crate) throttles: IndexMap<String, Throttle>,
    pub(crate) admissions: IndexMap<String, Admission>,
    pub(crate) degrade: Option<Degrade>,
    #[cfg(feature = "redis")]
    pub(crate) store: Option<RedisStore>,
    /// The rules whose keys the app has said to mask, or not to.
    pub(crate) masked: HashMap<String, bool>,
}

macro_rules! registrable {
    ($($layer:ty: $table:ident,)*) => {$(
        impl Registrable for $layer {}

        impl InRegistry for $layer {
            fn table(registry: &mut Registry) -> &mut IndexMap<String, Self> {
                &mut registry.$table
            }
        }
    )*};
}

registrable! {
    RateLimit: rate_limits,
    ConcurrencyLimit: concurrency_limits,
    Breaker: breakers,
    Throttle: throttles,
    Admission: admissions,
}
