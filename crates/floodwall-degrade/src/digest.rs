use std::net::IpAddr;

use floodwall_core::Key;
use http::HeaderMap;
use http::header::AsHeaderName;
use sha2::{Digest as _, Sha256};

/// A SHA-256 digest. What keeps callers apart must not be open to chosen collisions.
pub(crate) type Digest = [u8; 32];

/// Digests a sequence of fields, which can never run together.
#[derive(Default)]
pub(crate) struct Fields(Sha256);

impl Fields {
    pub(crate) fn add(&mut self, field: impl AsRef<[u8]>) -> &mut Self {
        let field = field.as_ref();
        self.number(field.len()).0.update(field);
        self
    }

    /// Adds a field in which letter case does not matter.
    pub(crate) fn add_folded(&mut self, field: &[u8]) -> &mut Self {
        if !field.iter().any(u8::is_ascii_uppercase) {
            return self.add(field);
        }
        self.add(field.to_ascii_lowercase())
    }

    pub(crate) fn flag(&mut self, flag: bool) -> &mut Self {
        self.0.update([u8::from(flag)]);
        self
    }

    /// Adds every line of a header. An absent header differs from an empty one.
    pub(crate) fn header(&mut self, headers: &HeaderMap, name: impl AsHeaderName) -> &mut Self {
        for line in headers.get_all(name) {
            self.flag(true).add(line);
        }
        self.flag(false)
    }

    pub(crate) fn key(&mut self, key: &Key<'_>) -> &mut Self {
        self.number(key.parts().len());
        for part in key.parts() {
            match part.as_ip() {
                Some(IpAddr::V4(ip)) => self.flag(true).add(ip.octets()),
                Some(IpAddr::V6(ip)) => self.flag(true).add(ip.octets()),
                None => self.flag(false).add(part.as_bytes().unwrap_or_default()),
            };
        }
        self
    }

    pub(crate) fn finish(&mut self) -> Digest {
        self.0.finalize_reset().into()
    }

    fn number(&mut self, number: usize) -> &mut Self {
        self.0.update((number as u64).to_le_bytes());
        self
    }
}
