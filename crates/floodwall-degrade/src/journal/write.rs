//! A row of the journal.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use floodwall_core::{Name, Timestamp};

use super::backlog::OrderingKey;

/// What a write counts for beyond its contents: its row, and its place in a lane in memory.
const OVERHEAD: usize = 256;

/// A write as the journal keeps it.
pub(crate) struct Write {
    pub(crate) id: String,
    pub(crate) tier: Name,
    pub(crate) lane: OrderingKey,
    pub(crate) accepted_at: Timestamp,
    pub(crate) lifetime: Duration,
    pub(crate) method: String,
    pub(crate) uri: String,
    pub(crate) headers: Vec<u8>,
    pub(crate) attrs: Vec<u8>,
    pub(crate) body: Bytes,
}

impl Write {
    /// The bytes that it counts for.
    pub(crate) fn size(&self) -> u64 {
        (OVERHEAD + self.uri.len() + self.headers.len() + self.attrs.len() + self.body.len()) as u64
    }
}

/// Names and values in turn, each after its length as four big-endian bytes.
pub(crate) fn encode(pairs: impl Iterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (name, value) in pairs {
        for field in [name.as_ref(), value.as_ref()] {
            bytes.put_u32(field.len().try_into().unwrap_or(u32::MAX));
            bytes.put_slice(field);
        }
    }
    bytes
}

pub(crate) fn decode(mut bytes: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    fn field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
        let length = bytes.try_get_u32().ok()?;
        bytes.split_off(..length as usize)
    }
    let mut pairs = Vec::new();
    while !bytes.is_empty() {
        pairs.push((field(&mut bytes)?, field(&mut bytes)?));
    }
    Some(pairs)
}
