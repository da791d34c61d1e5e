//! Which names of headers, cookies and fields suggest a secret, or say who the caller is.

use crate::Attrs;

/// A name with one of these in it may say who the caller is, so its value is never stored.
pub const CREDENTIAL_WORDS: [&str; 10] = [
    "auth",
    "bearer",
    "cookie",
    "credential",
    "jwt",
    "key",
    "passw",
    "secret",
    "session",
    "token",
];

/// The words of names whose values are never shown. There are more of these, since hiding too much
/// does no harm, whereas a deferred webhook needs its signature.
pub fn secret_words() -> impl Iterator<Item = &'static str> {
    CREDENTIAL_WORDS.into_iter().chain(["pass", "signature"])
}

/// Whether a header of this name may say who the caller is or what it may see, without being a
/// secret: what an authenticating proxy adds. `name` is in lower case.
///
/// A wrong "yes" only keeps equal answers apart, so the list is generous. It leaves out what differs
/// in every request, such as a trace's id.
pub fn is_identity_header(name: &str) -> bool {
    const PHRASES: [&str; 5] = [
        "client-id",
        "app-id",
        "ssl-client",
        "remote-name",
        "on-behalf",
    ];
    if name.ends_with("user-agent") {
        return false;
    }
    name.contains("user")
        || name.split(['-', '_', '.']).any(is_identity_word)
        || PHRASES.iter().any(|phrase| name.contains(phrase))
}

#[rustfmt::skip]
fn is_identity_word(word: &str) -> bool {
    let is_listed = |word| matches!(
        word,
        "account" | "actor" | "admin" | "assertion" | "caller" | "cert" | "certificate" | "claim"
            | "clientid" | "cn" | "company" | "consumer" | "customer" | "device" | "dn" | "email"
            | "employee" | "entitlement" | "eppn" | "group" | "guest" | "iam" | "identity"
            | "impersonate" | "login" | "mail" | "member" | "merchant" | "oidc" | "org"
            | "organisation" | "organization" | "owner" | "partner" | "permission" | "person"
            | "principal" | "profile" | "project" | "role" | "saml" | "scope" | "shib" | "sid"
            | "signature" | "spiffe" | "sso" | "sub" | "subject" | "subscriber" | "team" | "tenant"
            | "ticket" | "uid" | "upn" | "visitor" | "who" | "workspace"
    );
    let stems = ["id", "name", "s"].into_iter().filter_map(|ending| word.strip_suffix(ending));
    stems.chain([word]).any(is_listed)
}

/// Whether an attr of this name stands for one person, and not for a group such as a tenant.
pub fn is_user_attr(name: &str) -> bool {
    const NAMES: [&str; 10] = [
        "caller",
        "email",
        "login",
        "principal",
        "session",
        "sub",
        "subject",
        "uid",
        "user",
        "username",
    ];
    let stem = ["_id", "-id", ".id", "Id", "id"]
        .iter()
        .find_map(|ending| name.strip_suffix(ending));
    (stem.into_iter().chain([name]))
        .any(|name| NAMES.iter().any(|known| name.eq_ignore_ascii_case(known)))
}

/// Whether a cookie of this name is a session's, which only one caller has.
pub fn is_session_cookie(name: &[u8]) -> bool {
    has_word(name, "sess") || name.eq_ignore_ascii_case(b"sid") || name.ends_with(b".sid")
}

/// Whether a cookie of this name may say who the caller is.
pub fn may_identify_cookie(name: &[u8]) -> bool {
    let others = [
        "sess", "id", "user", "login", "logged", "account", "tenant", "org", "remember",
    ];
    (CREDENTIAL_WORDS.iter().chain(&others)).any(|word| has_word(name, word))
}

fn has_word(name: &[u8], word: &str) -> bool {
    (name.windows(word.len())).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether a header of this name holds an idempotency key, which is no secret. `name` is in lower case.
pub fn is_idempotency_header(name: &str) -> bool {
    name.contains("idempoten")
}

/// Whether this `name=value` of a query is a credential.
///
/// Leaving out a parameter changes a write, so the list is narrower than that for headers: `key`,
/// `author` and `page_token` are data.
pub fn is_credential_parameter(pair: &str) -> bool {
    #[rustfmt::skip]
    const ENDINGS: [&str; 24] = [
        "accesskey", "accesstoken", "apikey", "apitoken", "authkey", "authorization", "authtoken",
        "bearer", "bearertoken", "credential", "credentials", "sessionid", "jwt", "passwd",
        "password", "phpsessid", "privatetoken", "refreshtoken", "secret", "secretkey",
        "securitytoken", "sessiontoken", "subscriptionkey", "usertoken",
    ];
    let Some((name, _)) = form_urlencoded::parse(pair.as_bytes()).next() else {
        return false;
    };
    let name = (name.to_lowercase()).replace(|letter: char| !letter.is_alphanumeric(), "");
    matches!(&*name, "auth" | "idtoken" | "otp" | "token" | "xtoken")
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The value of the attr that best says who the caller is and is least likely to change, if any
/// has a name that says so.
pub fn caller_attr(attrs: &Attrs) -> Option<&str> {
    #[rustfmt::skip]
    const BEST_FIRST: [&str; 27] = [
        "userid", "user", "sub", "subject", "uid", "principal", "caller", "id", "member", "customer",
        "username", "login", "email", "account", "client", "apikey", "key", "merchant", "partner",
        "device", "team", "workspace", "project", "tenant", "org", "organization", "session",
    ];
    let rank = |name: &str| {
        let name = name.to_lowercase().replace(['_', '-', '.'], "");
        let stem = name.strip_suffix("id").unwrap_or(&name);
        (BEST_FIRST.iter()).position(|&known| known == name || known == stem)
    };
    let named = attrs.iter().filter(|(_, value)| !value.is_empty());
    let ranked = named.filter_map(|(name, value)| Some((rank(name)?, name, value)));
    ranked.min().map(|(.., value)| value)
}
