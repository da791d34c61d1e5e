//! The live mechanisms behind a policy's names, and how a reload carries them over.

mod admission;
mod breakers;
mod limits;
mod live;
mod overrides;
mod removed;
mod resources;
#[cfg(feature = "redis")]
mod store;
mod traffic;

pub(crate) use self::limits::LiveLimit;
pub use self::limits::{LimitHandle, LimitStats};
pub(crate) use self::live::LivePolicy;
pub(crate) use self::overrides::Installed;
pub use self::overrides::LimitOverride;
pub(crate) use self::resources::{Hooks, Resources};
