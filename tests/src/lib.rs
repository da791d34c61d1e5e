//! Servers, clients and bodies that the tests share. All sockets are on loopback.

mod body;
mod clock;
mod grpc;
mod manual;
mod server;

pub use self::body::{BodySender, open_body, text};
pub use self::clock::ticking_clock;
pub use self::grpc::{Probe, ask, ask_stream, channel};
pub use self::manual::PAGES;
pub use self::server::{HyperClient, TestServer, get, hyper_client, listen, reqwest_client};
