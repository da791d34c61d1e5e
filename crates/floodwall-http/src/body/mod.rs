//! Reading a request's body ahead of the handler, which still gets all of it.

mod buffer;
mod config;
mod discard;
mod json;
mod memory;
mod meter;
mod reader;
mod seen;
mod sniff;
mod types;

pub use self::config::BodyReaderConfig;
pub(crate) use self::discard::spawn_discard;
pub(crate) use self::json::Pointer;
pub use self::meter::meter_body;
pub use self::reader::BodyReader;
pub(crate) use self::seen::{form, json_copies};
pub use self::types::body_from_bytes;
