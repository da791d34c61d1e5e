//! The tower middleware around any gate, for any protocol.

mod future;
pub mod hangup;
mod held;
mod layer;
pub mod mistakes;
mod plain;
mod protocol;
mod service;

pub use self::future::ResponseFuture;
pub use self::held::HeldRequest;
pub use self::layer::{GateLayer, Mechanism};
pub use self::plain::{Classify, ErrorsAreFailures, ForService, Plain};
pub use self::protocol::Protocol;
pub use self::service::Gated;
