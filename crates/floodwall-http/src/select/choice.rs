use std::hash::{Hash, Hasher};

use floodwall_core::{KeyPart, NoKey};

use super::{FieldKind, Source, decode};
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
        match &self.source {
            _ if self.folds_case => None,
            Source::Header(name) => {
                let mut lines = head.headers().get_all(name).into_iter();
                let first = lines.next()?;
                lines.next().is_none().then_some(first.as_bytes())
            }
            Source::Path => Some(head.full_path().as_bytes()).filter(|path| !path.contains(&b'%')),
            Source::Route => head.route().map(str::as_bytes),
            Source::Attr(name) => head.attr(name).map(str::as_bytes),
            _ => None,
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

    /// What [`visit`](Self::visit) would show for a request that has `text` as its value.
    pub(super) fn value_of<'a>(&self, text: &'a str) -> KeyPart<'a> {
        self.folded(self.source.value_of(text))
    }

    /// A copy as it stands in a key, where other spellings of it must not be other budgets.
    pub(super) fn keyed<'a>(&self, copy: KeyPart<'a>) -> KeyPart<'a> {
        match (&self.source, copy.as_ip()) {
            (Source::Ip(client_ip), Some(ip)) => client_ip.network(ip).into(),
            (Source::Path, _) => self.alias(&copy).map(KeyPart::into_owned).unwrap_or(copy),
            _ => copy,
        }
    }

    /// The second form in which conditions compare a copy, if it has one.
    #[inline]
    pub(super) fn alias<'a>(&self, copy: &'a KeyPart<'_>) -> Option<KeyPart<'a>> {
        match self.source {
            Source::Host => {
                let (name, port) = decode::split_port(copy.as_bytes()?);
                (!port.is_empty()).then(|| name.into())
            }
            Source::Path => decode::unescaped(copy.as_bytes()?).map(|path| self.folded(path)),
            _ => None,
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
