use serde::{Deserialize, Serialize};

/// Picks out a limit's key or a breaker's circuit. In JSON it is `{"text": "…"}` or `{"id": "…"}`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum KeyRef {
    /// The key itself, with ` / ` between its parts.
    Text(String),
    /// The `id` that the status gives, for a key that is masked or cut short.
    Id(String),
}
