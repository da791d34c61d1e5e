//! Who is asking. Whatever could tell two callers apart goes into the key of their copies.

use floodwall_core::{Key, NoKey};
use floodwall_http::__private::secrets::{
    is_identity_header, is_session_cookie, is_user_attr, may_identify_cookie,
};
use floodwall_http::{Attrs, Head};
use http::HeaderName;
use http::header::COOKIE;
use smallvec::SmallVec;

use super::address::Audience;
use crate::digest::Fields;
use crate::headers::is_credential;
use crate::{Tier, TierHandle};

/// What `cache_by` has selected from a request.
#[derive(Default)]
struct Selected {
    /// Every selector gave a value, and none is empty.
    is_complete: bool,
    /// One is the user whom authentication found, so the token or cookie that showed it may change.
    has_user: bool,
    /// One is a session cookie, so the cookies that are no credentials may change.
    has_session: bool,
}

/// Adds the caller to a key. It is `None` if the request must not use the cache.
pub(super) fn add(fields: &mut Fields, tier: &TierHandle, request: &Head) -> Option<Audience> {
    let selected = add_selected(fields, tier.settings(), request)?;
    if tier.settings().public {
        // A tier takes in every path that may reach its handlers, and some reach private ones.
        let Tier { when, unless, .. } = tier.settings();
        let is_sure = when.as_ref().is_none_or(|when| when.holds(request))
            && !unless.as_ref().is_some_and(|it| it.may_hold(request));
        return is_sure.then_some(Audience::Many);
    }
    let attrs = request.extensions().get::<Attrs>();
    let user_info = user_info(request);
    let mut has_credentials = user_info.is_some() || attrs.is_some_and(|attrs| !attrs.is_empty());
    let mut names = SmallVec::<[&HeaderName; 8]>::new();
    for name in request.headers().keys().filter(|name| !is_common(name)) {
        let is_secret = is_credential(name);
        has_credentials |= is_secret;
        let counts = match is_secret {
            true => !selected.has_user,
            false => is_identity_header(name.as_str()),
        };
        if counts || tier.identity_headers().contains(name) {
            names.push(name);
        }
    }
    if has_credentials && !selected.is_complete {
        return None;
    }

    // Proxies and clients reorder headers.
    names.sort_unstable_by_key(|name| name.as_str());
    for &name in &names {
        fields.flag(true).add(name);
        if name == COOKIE && selected.has_session {
            for (name, value) in credential_cookies(request) {
                fields.flag(true).add(name).add(value);
            }
            fields.flag(false);
        } else {
            fields.header(request.headers(), name);
        }
    }
    fields.flag(false);
    for (name, value) in attrs.into_iter().flat_map(Attrs::iter) {
        fields.flag(true).add(name).add(value);
    }
    fields.flag(false).add(user_info.unwrap_or_default());
    // An address or a language is no caller: many strangers have it.
    let is_one = selected.is_complete && (has_credentials || !names.is_empty());
    Some(if is_one {
        Audience::OneCaller
    } else {
        Audience::Many
    })
}

/// Adds the values of `cache_by`. It is `None` if one of them has copies that differ.
fn add_selected(fields: &mut Fields, tier: &Tier, request: &Head) -> Option<Selected> {
    let mut selected = Selected {
        is_complete: !tier.cache_by.is_empty(),
        ..Selected::default()
    };
    for by in &tier.cache_by {
        let mut key = Key::new();
        match by.selector.select(request, &mut key) {
            Ok(()) if !key.parts().is_empty() => {}
            Ok(()) | Err(NoKey::Absent) if key.parts().is_empty() => selected.is_complete = false,
            _ => return None,
        }
        // A selector can be any code, so what it read is found by the value that it gave.
        for part in key.parts().iter().filter(|part| part.as_ip().is_none()) {
            let value = part.as_bytes().unwrap_or_default();
            // All who lack a name may send an empty one.
            selected.is_complete &= !value.is_empty();
            selected.has_user |= is_user(request, value);
            selected.has_session |= !selected.has_user && is_session(request, value);
        }
        fields.key(&key);
        by.selector.origins(request, &mut |origin| {
            fields.add(origin.to_le_bytes());
        });
    }
    fields.flag(selected.has_user).flag(selected.has_session);
    Some(selected)
}

fn is_user(request: &Head, value: &[u8]) -> bool {
    let attrs = request.extensions().get::<Attrs>();
    (attrs.into_iter().flat_map(Attrs::iter))
        .any(|(name, attr)| attr.as_bytes() == value && is_user_attr(name))
}

fn is_session(request: &Head, value: &[u8]) -> bool {
    cookies(request).any(|(name, cookie)| cookie == value && is_session_cookie(name))
}

fn credential_cookies(request: &Head) -> impl Iterator<Item = (&[u8], &[u8])> {
    cookies(request).filter(|(name, _)| may_identify_cookie(name))
}

fn cookies(request: &Head) -> impl Iterator<Item = (&[u8], &[u8])> {
    let lines = request.headers().get_all(COOKIE).into_iter();
    let pairs = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    pairs.map(|pair| {
        let mut halves = pair.splitn(2, |&byte| byte == b'=').map(<[u8]>::trim_ascii);
        (
            halves.next().unwrap_or_default(),
            halves.next().unwrap_or_default(),
        )
    })
}

fn user_info(request: &Head) -> Option<&str> {
    Some(request.uri().authority()?.as_str().rsplit_once('@')?.0)
}

/// Spares the headers of every browser's request the search of their names.
fn is_common(name: &HeaderName) -> bool {
    let name = name.as_str();
    name.starts_with("sec-fetch-")
        || matches!(name, "accept" | "accept-encoding" | "connection" | "host")
}
