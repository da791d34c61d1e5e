//! A write as the journal keeps it.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use floodwall_core::{Name, Timestamp};

/// What a write counts for beyond its contents: its row, and its place in a lane.
const OVERHEAD: usize = 256;

/// A request that is to run later.
#[derive(Clone, Debug)]
pub struct Write {
    /// The id that the caller was given.
    pub id: String,
    /// The name of its tier.
    pub tier: Name,
    /// Its queue.
    pub lane: OrderingKey,
    /// A digest of who sent it.
    pub caller: u64,
    /// When it was accepted, in UTC.
    pub accepted_at: Timestamp,
    /// How long it may wait.
    pub lifetime: Duration,
    /// The request's method.
    pub method: String,
    /// The request's URI.
    pub uri: String,
    /// The request's headers, encoded as pairs.
    pub headers: Vec<u8>,
    /// The request's attrs, encoded as pairs.
    pub attrs: Vec<u8>,
    /// What else is known of the request, encoded as pairs.
    pub context: Vec<u8>,
    /// The request's body.
    pub body: Bytes,
}

/// Names a lane: the writes that run one after another. A collision only orders more than it need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OrderingKey {
    /// A digest of the caller, or of the value of `order_by`.
    pub key: u64,
    /// A digest of the tier's name and its `order_by` setting.
    pub scheme: u64,
}

/// A write that is in the journal.
#[derive(Clone, Debug)]
pub struct StoredWrite {
    /// Its place among all writes.
    pub position: u64,
    /// The write. Its body is empty unless that was asked for.
    pub write: Write,
    /// The length of its body.
    pub body_len: u64,
    /// Whether it is as it was written, as far as can be told.
    pub is_sound: bool,
    /// Whether it will run.
    pub state: State,
    /// How it has fared.
    pub progress: Progress,
}

/// Whether a write will run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It will.
    Waiting,
    /// Only if it is retried.
    SetAside,
    /// The same, and it would then run after a later write of its lane.
    Overtaken,
}

/// How a write has fared. The times are UTC.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// When it was accepted, or last retried by hand.
    pub queued_at: Timestamp,
    /// When it last failed, or was set aside.
    pub failed_at: Timestamp,
    /// When the app has asked to see it again.
    pub not_before: Timestamp,
    /// How often it has been run and failed.
    pub attempts: u32,
    /// How often it failed again although other writes had succeeded meanwhile.
    pub strikes: u32,
    /// What last went wrong.
    pub problem: Option<String>,
}

impl Write {
    /// The bytes that it counts for.
    pub fn size(&self) -> u64 {
        let head = self.uri.len() + self.headers.len() + self.attrs.len() + self.context.len();
        (OVERHEAD + head + self.body.len()) as u64
    }
}

impl Progress {
    /// That of a write which starts to wait at `now`.
    pub fn new(now: Timestamp) -> Self {
        Self {
            queued_at: now,
            ..Self::default()
        }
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
