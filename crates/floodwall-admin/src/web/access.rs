//! Who may look, and who may steer.

use std::fmt;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::{HeaderMap, Uri};
use floodwall_core::ConfigError;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

const SHORTEST_TOKEN: usize = 16;

/// Who may use an [`Admin::router`](crate::Admin::router). There is no default.
///
/// ```
/// use floodwall_admin::Access;
///
/// let operators_and_prometheus = Access::token("for-those-who-steer")?.viewer_token("for-those-who-look")?;
/// let wall_screen = Access::rely_on_app_authentication().read_only();
/// assert!(Access::token("").is_err());
/// # Ok::<_, floodwall_core::ConfigError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Access {
    /// With `None`, whoever gets this far may steer.
    operator: Option<Token>,
    viewers: Vec<Token>,
    read_only: bool,
}

/// A token's digest, so that comparing takes the same time whatever the lengths.
#[derive(Clone)]
struct Token([u8; 32]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Viewer,
    Operator,
}

impl Access {
    /// Lets in requests with `Authorization: Bearer TOKEN`. Space around the token, such as the end
    /// of a line from a file, is no part of it.
    ///
    /// # Errors
    ///
    /// If it has fewer than 16 characters, or any that are not printable ASCII.
    pub fn token(token: impl AsRef<str>) -> Result<Self, ConfigError> {
        Ok(Self {
            operator: Some(Token::new(token.as_ref())?),
            ..Self::rely_on_app_authentication()
        })
    }

    /// Lets in every request that reaches the router. Put your own authentication in front of it.
    ///
    /// Controls from another origin are still refused, so that can rest on cookies.
    pub fn rely_on_app_authentication() -> Self {
        Self {
            operator: None,
            viewers: Vec::new(),
            read_only: false,
        }
    }

    /// Adds a token whose bearer can look but not steer.
    ///
    /// # Errors
    ///
    /// As [`token`](Self::token).
    pub fn viewer_token(mut self, token: impl AsRef<str>) -> Result<Self, ConfigError> {
        self.viewers.push(Token::new(token.as_ref())?);
        Ok(self)
    }

    /// Lets nobody steer.
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    pub(super) fn role(&self, headers: &HeaderMap) -> Option<Role> {
        let offered = bearer(headers).map(Token::of);
        let is_offered = |token: &Token| {
            offered
                .as_ref()
                .is_some_and(|offered| offered.0.ct_eq(&token.0).into())
        };
        // A viewer's token is looked for first, so one that was given for both cannot steer.
        if self.viewers.iter().any(is_offered) {
            return Some(Role::Viewer);
        }
        let role = if self.read_only {
            Role::Viewer
        } else {
            Role::Operator
        };
        self.operator
            .as_ref()
            .is_none_or(is_offered)
            .then_some(role)
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access")
            .field("needs_token", &self.operator.is_some())
            .field("read_only", &self.read_only)
            .finish_non_exhaustive()
    }
}

impl Token {
    fn new(token: &str) -> Result<Self, ConfigError> {
        let token = token.trim_start_matches('\u{feff}').trim();
        if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let problem = "it needs at least 16 characters of printable ASCII and no spaces; `openssl rand -hex 16` makes one";
            return Err(ConfigError::new("token", problem));
        }
        Ok(Self::of(token))
    }

    fn of(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Whether a browser sends this request for a page of another origin.
///
/// Browsers say so in `Sec-Fetch-Site`, but only to HTTPS and loopback. Elsewhere `Origin` has to
/// name the host that is asked. Programs such as curl send neither.
pub(super) fn is_cross_origin(headers: &HeaderMap, uri: &Uri) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin";
    }
    let Some(origin) = headers.get(ORIGIN) else {
        return false;
    };
    let origin = origin
        .to_str()
        .ok()
        .and_then(|origin| origin.split_once("://"));
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    let host = host.or_else(|| Some(uri.authority()?.as_str()));
    !origin
        .zip(host)
        .is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host))
}
