use std::fmt;

use floodwall_core::ConfigError;

/// Why a [`Control`](crate::Control) changed nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ControlError {
    /// It names a rule, key, circuit or write that there is not.
    NotFound(String),
    /// It asks for something that cannot work.
    Invalid(String),
    /// It is sound, but could not be carried out.
    Failed(String),
}

impl ControlError {
    /// Says that there is no rule of this kind and name, and which there are.
    pub(super) fn no_rule<'a>(
        kind: &str,
        name: &str,
        known: impl ExactSizeIterator<Item = &'a String>,
    ) -> Self {
        const LISTED: usize = 20;
        let more = if known.len() > LISTED { ", …" } else { "" };
        let known: Vec<_> = known.take(LISTED).map(String::as_str).collect();
        Self::NotFound(match known.is_empty() {
            true => format!("there is no {kind} at all"),
            false => format!(
                "there is no {kind} {name:?}, only {}{more}",
                known.join(", ")
            ),
        })
    }
}

impl fmt::Display for ControlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::NotFound(message) | Self::Invalid(message) | Self::Failed(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for ControlError {}

impl From<ConfigError> for ControlError {
    fn from(error: ConfigError) -> Self {
        Self::Invalid(error.to_string())
    }
}
