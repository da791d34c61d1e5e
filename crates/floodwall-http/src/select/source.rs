use std::sync::Arc;

use floodwall_core::{ConfigError, KeyPart, Unready};
use http::HeaderName;
use http::header::{COOKIE, HOST};

use super::{decode, path};
use crate::body::{self, Pointer};
use crate::{BodyReader, ClientIp, Head};

/// The `route` of a request that the router has no pattern for.
pub const UNMATCHED_ROUTE: &str = "(unmatched)";

/// One place in a request that values come from.
#[derive(Clone)]
pub(super) enum Source {
    Ip(ClientIp),
    Method,
    Host,
    Path,
    Route,
    Header(HeaderName),
    Cookie(Arc<str>),
    Query(Arc<str>),
    Json(Pointer, BodyReader),
    Form(Arc<str>, BodyReader),
    Attr(Arc<str>),
}

/// Where in a request a [`Field`](crate::Field) looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FieldKind {
    /// [`client_ip`](crate::client_ip)
    Ip,
    /// [`method`](crate::method)
    Method,
    /// [`host`](crate::host)
    Host,
    /// [`path`](crate::path)
    Path,
    /// [`route`](crate::route)
    Route,
    /// [`header`](crate::header)
    Header,
    /// [`cookie`](crate::cookie)
    Cookie,
    /// [`query`](crate::query)
    Query,
    /// [`json`](crate::json)
    Json,
    /// [`form`](crate::form)
    Form,
    /// [`attr`](crate::attr)
    Attr,
}

impl Source {
    pub(super) fn header(name: &str) -> Result<Self, ConfigError> {
        name.parse().map(Self::Header).map_err(|_| {
            let problem = format!("{name:?} cannot be a header's name");
            ConfigError::new("selector", problem)
        })
    }

    pub(super) fn json(pointer: &str) -> Result<Self, ConfigError> {
        Ok(Self::Json(pointer.parse()?, BodyReader::shared()))
    }

    pub(super) fn form(name: &str) -> Self {
        Self::Form(name.into(), BodyReader::shared())
    }

    pub(super) fn kind(&self) -> FieldKind {
        match self {
            Self::Ip(_) => FieldKind::Ip,
            Self::Method => FieldKind::Method,
            Self::Host => FieldKind::Host,
            Self::Path => FieldKind::Path,
            Self::Route => FieldKind::Route,
            Self::Header(_) => FieldKind::Header,
            Self::Cookie(_) => FieldKind::Cookie,
            Self::Query(_) => FieldKind::Query,
            Self::Json(..) => FieldKind::Json,
            Self::Form(..) => FieldKind::Form,
            Self::Attr(_) => FieldKind::Attr,
        }
    }

    /// What follows the colon in its text.
    pub(super) fn argument(&self) -> Option<&str> {
        match self {
            Self::Ip(_) | Self::Method | Self::Host | Self::Path | Self::Route => None,
            Self::Header(name) => Some(name.as_str()),
            Self::Json(pointer, _) => Some(pointer.as_str()),
            Self::Cookie(name) | Self::Query(name) | Self::Form(name, _) | Self::Attr(name) => {
                Some(name)
            }
        }
    }

    pub(super) fn prepare(&self, head: &mut Head) -> Result<(), Unready> {
        match self {
            Self::Json(pointer, reader) => reader.prepare_json(head, pointer),
            Self::Form(_, reader) => reader.prepare_form(head),
            _ => Ok(()),
        }
    }

    /// The ordinary case, found quickly: the request has one copy, and it has one spelling.
    #[inline]
    pub(super) fn plain<'a>(&self, head: &'a Head) -> Option<&'a [u8]> {
        match self {
            Self::Header(name) => {
                let mut lines = head.headers().get_all(name).into_iter();
                let first = lines.next()?;
                lines.next().is_none().then_some(first.as_bytes())
            }
            Self::Method => Some(head.method().as_str().as_bytes())
                .filter(|method| !method.iter().any(u8::is_ascii_lowercase)),
            Self::Path => path::plain(head),
            Self::Route => head.route().map(str::as_bytes),
            Self::Attr(name) => head.attr(name).map(str::as_bytes),
            _ => None,
        }
    }

    /// Shows each copy of the value to `visit`.
    #[inline]
    pub(super) fn visit<'a>(&self, head: &'a Head, mut visit: impl FnMut(KeyPart<'a>)) {
        let lines = |name| head.headers().get_all(name).into_iter();
        match self {
            Self::Ip(client) => client
                .address(head)
                .into_iter()
                .for_each(|ip| visit(ip.into())),
            Self::Method => visit(decode::method(head.method().as_str())),
            Self::Host => {
                let in_uri = head.uri().authority().map(|host| host.as_str().as_bytes());
                let in_headers = head.headers().get_all(HOST).into_iter();
                for host in in_uri.into_iter().chain(in_headers.map(AsRef::as_ref)) {
                    visit(decode::host(host, head.uri().scheme()));
                }
            }
            Self::Path => visit(head.full_path().into()),
            Self::Route => visit(head.route().unwrap_or(UNMATCHED_ROUTE).into()),
            Self::Header(name) => lines(name).for_each(|line| visit(line.as_bytes().into())),
            Self::Cookie(name) => (head.headers().get_all(COOKIE).into_iter())
                .flat_map(|line| decode::cookie_values(line.as_bytes(), name))
                .for_each(visit),
            Self::Query(name) => {
                let query = head.uri().query().unwrap_or_default();
                decode::form_values(query.as_bytes(), name).for_each(visit);
            }
            Self::Json(pointer, _) => (body::json_copies(head, pointer).into_iter())
                .flat_map(|copies| copies.iter())
                .for_each(|copy| visit(copy.into())),
            Self::Form(name, _) => decode::form_values(body::form(head), name).for_each(visit),
            Self::Attr(name) => head.attr(name).into_iter().for_each(|v| visit(v.into())),
        }
    }

    /// Whether a repeated JSON member lacks the value in one of its copies.
    #[inline]
    pub(super) fn has_gap(&self, head: &Head) -> bool {
        match self {
            Self::Json(pointer, _) => body::json_copies(head, pointer).is_some_and(|c| c.has_gap()),
            _ => false,
        }
    }

    /// What [`visit`](Self::visit) would show for a request that has `text` as its value.
    pub(super) fn value_of<'a>(&self, text: &'a str) -> KeyPart<'a> {
        match self {
            Self::Method => decode::method(text),
            Self::Host => decode::host(text.as_bytes(), None),
            _ => text.into(),
        }
    }
}
