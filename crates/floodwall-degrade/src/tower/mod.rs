//! The tower middleware: one for HTTP and gRPC, and one for any other service.

mod future;
mod plain;
mod service;

pub use self::future::ResponseFuture;
pub use self::plain::{NoFallback, PlainFallback, PlainFuture, PlainLayer, PlainService};
pub use self::service::{DegradeLayer, DegradeService};
