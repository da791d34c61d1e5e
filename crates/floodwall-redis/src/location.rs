use std::fmt;
use std::path::PathBuf;

/// The settings that a connection depends on.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Location {
    pub(crate) url: Secret,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) cert_file: Option<PathBuf>,
    pub(crate) key_file: Option<PathBuf>,
    pub(crate) cluster: bool,
    pub(crate) seeds: Vec<String>,
    pub(crate) sentinel_master: Option<String>,
    pub(crate) sentinel_user: Option<String>,
    pub(crate) sentinel_password: Option<Secret>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Secret(pub(crate) String);

impl std::ops::Deref for Secret {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}
