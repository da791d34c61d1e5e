//! Who is calling, and which peers are believed.

mod client;
mod config;
mod forwarded;
mod range;
mod rank;

pub use self::client::ClientIp;
pub use self::config::ClientIpConfig;
pub use self::range::IpRange;
pub use self::rank::RankTrust;
