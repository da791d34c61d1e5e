use std::path::PathBuf;
use std::sync::Arc;

/// The text of a policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub(super) text: Arc<str>,
    pub(super) file: Option<PathBuf>,
}
