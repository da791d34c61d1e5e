//! Which names of headers, cookies and fields suggest a secret.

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
