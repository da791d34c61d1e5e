use std::cmp::Reverse;
use std::io::Write;
use std::net::IpAddr;

use floodwall_core::Key;
use parking_lot::Mutex;

use crate::backend::Address;

const HOT_KEYS: usize = 16;
const KEY_TEXT: usize = 96;

/// A key that is often refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HotKey {
    /// The first 96 bytes of its text. This is the caller's own, and may be a credential: mask it,
    /// and escape it for where it goes.
    pub key: String,
    /// What stands for the whole key.
    pub id: KeyId,
    /// It was refused at least this often.
    pub refused: u64,
}

/// Stands for one key of one limit in this process, and reveals nothing of its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyId(pub(super) u64);

impl From<KeyId> for u64 {
    fn from(id: KeyId) -> Self {
        id.0
    }
}

impl From<u64> for KeyId {
    fn from(id: u64) -> Self {
        Self(id)
    }
}

/// The most refused keys, by the Space-Saving algorithm: a new key takes the place and the score of
/// the lowest. A key with more than a sixteenth of all refusals is always among them.
#[derive(Default)]
pub(crate) struct HotKeys(Mutex<Vec<Candidate>>);

struct Candidate {
    fingerprint: u64,
    score: u64,
    refused: u64,
    label: Label,
    /// Where a shared store has the key.
    address: Option<Address>,
}

/// What is kept of a key, to show it.
enum Label {
    /// A flood is mostly of addresses, and formatting one costs more than refusing it.
    Address(IpAddr),
    Text([u8; KEY_TEXT], usize),
}

impl HotKeys {
    /// Notes a refusal, unless another thread is at it: no request waits for a statistic.
    pub(crate) fn record(&self, fingerprint: u64, key: &Key<'_>) {
        let Some(mut known) = self.0.try_lock().filter(|_| !key.parts().is_empty()) else {
            return;
        };
        if let Some(same) = known
            .iter_mut()
            .find(|known| known.fingerprint == fingerprint)
        {
            same.score += 1;
            same.refused += 1;
            return;
        }
        let new = |score| Candidate {
            fingerprint,
            score,
            refused: 1,
            label: Label::of(key),
            address: None,
        };
        if known.len() < HOT_KEYS {
            known.push(new(1));
        } else if let Some(lowest) = known.iter_mut().min_by_key(|known| known.score) {
            *lowest = new(lowest.score + 1);
        }
    }

    /// Notes where a shared store has a key, if it is among the most refused.
    pub(crate) fn locate(&self, fingerprint: u64, address: &Address) {
        let Some(mut known) = self.0.try_lock() else {
            return;
        };
        if let Some(same) = known
            .iter_mut()
            .find(|known| known.fingerprint == fingerprint)
        {
            same.address = Some(address.clone());
        }
    }

    pub(super) fn address(&self, id: KeyId) -> Option<Address> {
        let known = self.0.lock();
        known
            .iter()
            .find(|known| known.fingerprint == id.0)?
            .address
            .clone()
    }

    pub(super) fn list(&self) -> Vec<HotKey> {
        let describe = |known: &Candidate| HotKey {
            key: known.label.text(),
            id: KeyId(known.fingerprint),
            refused: known.refused,
        };
        let mut keys: Vec<_> = self.0.lock().iter().map(describe).collect();
        keys.sort_by_key(|key| Reverse(key.refused));
        keys
    }
}

impl Label {
    fn of(key: &Key<'_>) -> Self {
        if let [part] = key.parts()
            && let Some(address) = part.as_ip()
        {
            return Self::Address(address);
        }
        let mut text = [0; KEY_TEXT];
        let mut room = &mut text[..];
        // This fails when the text is cut short, which is wanted.
        let _ = write!(room, "{key}");
        let length = KEY_TEXT - room.len();
        Self::Text(text, length)
    }

    fn text(&self) -> String {
        match self {
            Self::Address(address) => address.to_string(),
            Self::Text(text, length) => String::from_utf8_lossy(&text[..*length]).into_owned(),
        }
    }
}
