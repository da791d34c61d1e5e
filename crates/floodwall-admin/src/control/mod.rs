//! What an operator can change.

mod apply;
mod error;
mod holds;
mod writes;

use std::time::Duration;

use floodwall_breaker::Force;
use floodwall_core::Mode;
use floodwall_rate::Allowance;
use serde::{Deserialize, Serialize};

pub use self::error::ControlError;
pub(crate) use self::holds::Holds;
use crate::wire;

/// One change by hand, for [`Admin::apply`](crate::Admin::apply), or as JSON for `POST api/control`.
///
/// A control with `lasting` is an override: it stands across reloads for that long, or with `None`
/// until it is cleared. In JSON the variant is `action`, and `lasting` is `for`.
///
/// ```
/// use std::time::Duration;
/// use floodwall_admin::Control;
///
/// let json = r#"{ "action": "set-level", "level": 3, "on": false, "for": "10min" }"#;
/// let lasting = Some(Duration::from_secs(600));
/// assert_eq!(serde_json::from_str::<Control>(json)?, Control::SetLevel { level: 3, on: false, lasting });
/// # Ok::<_, serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Control {
    /// Switches a level on or off.
    SetLevel {
        /// From 1 to 9.
        level: u8,
        /// Whether it is to be on.
        on: bool,
        /// For how long.
        #[serde(default, with = "wire", rename = "for")]
        lasting: Option<Duration>,
    },
    /// Has a level follow the settings again.
    ClearLevel {
        /// From 1 to 9.
        level: u8,
    },
    /// Enters or leaves read-only mode.
    SetReadOnly {
        /// Whether writes are to be off.
        on: bool,
        /// For how long.
        #[serde(default, with = "wire", rename = "for")]
        lasting: Option<Duration>,
    },
    /// Has read-only mode follow the settings again.
    ClearReadOnly {},
    /// Holds circuits open or closed.
    ForceCircuit {
        /// The breaker's name.
        breaker: String,
        /// One of its circuits, or with `None` all, new ones too.
        circuit: Option<Which>,
        /// The state to hold.
        #[serde(with = "wire")]
        state: Force,
        /// For how long.
        #[serde(default, with = "wire", rename = "for")]
        lasting: Option<Duration>,
    },
    /// Lets go of circuits that are held. They start afresh, closed.
    ClearCircuit {
        /// The breaker's name.
        breaker: String,
        /// One of its circuits, or with `None` all.
        circuit: Option<Which>,
    },
    /// Closes circuits, lets go of them and forgets their calls.
    ResetCircuit {
        /// The breaker's name.
        breaker: String,
        /// One of its circuits, or with `None` all.
        circuit: Option<Which>,
    },
    /// Sets a limit's mode, its rate or both, in place of any earlier override of that limit.
    SetLimit {
        /// The limit's name.
        limit: String,
        /// Its mode.
        #[serde(default, with = "wire")]
        mode: Option<Mode>,
        /// Its rate. A key with a rate of its own keeps that.
        #[serde(default, with = "wire")]
        rate: Option<Allowance>,
        /// For how long.
        #[serde(default, with = "wire", rename = "for")]
        lasting: Option<Duration>,
    },
    /// Has a limit follow the settings again.
    ClearLimit {
        /// The limit's name.
        limit: String,
    },
    /// Gives a key its whole quota back, and ends its ban.
    ResetKey {
        /// The limit's name.
        limit: String,
        /// The key, or with `None` the budget of requests that have no key.
        key: Option<Which>,
    },
    /// Ends a key's ban. What it has spent stays spent.
    UnbanKey {
        /// The limit's name.
        limit: String,
        /// The key, or with `None` the budget of requests that have no key.
        key: Option<Which>,
    },
    /// Has writes that are set aside wait for their turn again.
    RetryWrites {
        /// The id of one write, or with `None` all.
        id: Option<String>,
    },
    /// Clears every override.
    ClearAll {},
}

/// Picks out a key or a circuit. In JSON it is `{"text": "…"}` or `{"id": "…"}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Which {
    /// The key itself, with ` / ` between its parts.
    Text(String),
    /// The `id` that the status gives, for a key that is masked or cut short.
    Id(String),
}
