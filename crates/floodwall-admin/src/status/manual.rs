use std::time::Duration;

use crate::wire;

snapshot! {
    /// Marks a setting as made by hand. It stands, across reloads, until it expires or is cleared.
    #[derive(Copy, Eq)]
    Manual {
        /// How much longer it stands; `None` if until it is cleared.
        #[serde(with = "wire", rename = "expires_in_seconds")]
        expires_in: Option<Duration>,
    }
}

impl Manual {
    pub(crate) fn new(expires_in: Option<Duration>) -> Self {
        Self { expires_in }
    }
}
