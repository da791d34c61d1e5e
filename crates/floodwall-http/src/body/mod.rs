//! Reading a request's body ahead of the handler, which still gets all of it.

mod buffer;
mod buffered;
mod config;
mod discard;
mod json;
mod memory;
mod meter;
mod reader;
mod sniff;
mod types;
mod upload;

pub(crate) use self::buffered::{form, json_copies};
pub use self::config::BodyReaderConfig;
pub(crate) use self::discard::spawn_discard;
pub(crate) use self::json::Pointer;
pub use self::meter::meter_body;
pub use self::reader::BodyReader;
pub use self::types::body_from_bytes;
pub(crate) use self::upload::{upload_of, watch_upload};
