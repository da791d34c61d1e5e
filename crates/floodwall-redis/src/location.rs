use std::fmt;
use std::path::PathBuf;

/// The settings that a connection depends on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Location {
    pub(crate) url: Secret,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) cluster: bool,
    pub(crate) seeds: Vec<String>,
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
