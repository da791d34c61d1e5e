use std::hash::{Hash, Hasher};

use floodwall_core::__private::KeyCopies;
use floodwall_core::{Key, KeyPart, NoKey};

use super::{FieldKind, Source, decode, path};
use crate::{ClientIpConfig, Head};

/// One of the alternatives in a [`Field`](super::Field).
#[derive(Clone)]
pub(super) struct Choice {
    pub(super) source: Source,
    pub(super) folds_case: bool,
}

impl Choice {
    #[inline]
    pub(super) fn reads_body(&self) -> bool {
        matches!(self.source, Source::Json(..) | Source::Form(..))
    }

    pub(super) fn is_ip(&self) -> bool {
        matches!(self.source, Source::Ip(_))
    }

    /// The ordinary case, found quickly: the request has one copy, and it needs no rewriting.
    #[inline]
    pub(super) fn plain<'a>(&self, head: &'a Head) -> Option<&'a [u8]> {
        match self.folds_case {
            true => None,
            false => self.source.plain(head),
        }
    }

    /// Shows each copy of the value to `visit`, and says whether there was any.
    #[inline]
    pub(super) fn visit<'a>(&self, head: &'a Head, mut visit: impl FnMut(KeyPart<'a>)) -> bool {
        let mut is_present = false;
        self.source.visit(head, |copy| {
            is_present = true;
            visit(self.folded(copy));
        });
        is_present
    }

    /// The value that all copies agree on, as it stands in a key.
    pub(super) fn value<'a>(&self, head: &'a Head) -> Result<KeyPart<'a>, NoKey> {
        if matches!(self.source, Source::Path) {
            return Ok(self.folded(path::key(head)));
        }
        let mut value = Err(NoKey::Absent);
        self.visit(head, |copy| match &value {
            Err(NoKey::Absent) => value = Ok(copy),
            Ok(first) if *first != copy => value = Err(NoKey::Conflicting),
            _ => {}
        });
        match value? {
            _ if self.source.has_gap(head) => Err(NoKey::Conflicting),
            value => Ok(self.keyed(value)),
        }
    }

    /// The copies that differ, or enough of them to show that there are too many. They are sorted,
    /// so that all requests take their slots in one order.
    pub(super) fn distinct_copies<'a>(&self, head: &'a Head) -> Vec<Key<'a>> {
        let mut copies = Vec::new();
        self.visit(head, |copy| {
            if copies.len() <= KeyCopies::MAX && !copies.contains(&copy) {
                copies.push(copy);
            }
        });
        copies.sort_by(|a, b| a.as_bytes().cmp(&b.as_bytes()));
        copies.into_iter().map(Key::from).collect()
    }

    /// What [`value`](Self::value) gives for a request that has `text` as its value.
    pub(super) fn value_of<'a>(&self, text: &'a str) -> KeyPart<'a> {
        self.folded(match self.source {
            Source::Path => path::key_of(text.as_bytes()),
            _ => self.source.value_of(text),
        })
    }

    /// A copy as it stands in a key, where an address stands for its network.
    fn keyed<'a>(&self, copy: KeyPart<'a>) -> KeyPart<'a> {
        match (&self.source, copy.as_ip()) {
            (Source::Ip(client_ip), Some(ip)) => client_ip.network(ip).into(),
            _ => copy,
        }
    }

    #[inline]
    fn folded<'a>(&self, copy: KeyPart<'a>) -> KeyPart<'a> {
        match self.folds_case {
            true => decode::folded(copy),
            false => copy,
        }
    }

    fn identity(&self) -> (FieldKind, Option<&str>, Option<&ClientIpConfig>, bool) {
        let proxies = match &self.source {
            Source::Ip(client_ip) => Some(client_ip.config()),
            _ => None,
        };
        (
            self.source.kind(),
            self.source.argument(),
            proxies,
            self.folds_case,
        )
    }
}

impl PartialEq for Choice {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Choice {}

impl Hash for Choice {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
