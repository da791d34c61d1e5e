//! Who is calling, and which peers are believed.

mod client;
mod config;
mod forwarded;
mod range;
mod rank;
mod translated;

pub use self::client::ClientIp;
pub use self::config::ClientIpConfig;
pub use self::range::IpRange;
pub use self::rank::RankTrust;
pub(crate) use self::translated::embedded_ipv4;
