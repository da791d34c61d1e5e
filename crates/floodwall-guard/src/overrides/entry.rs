//! An override as it is written down, in the store and in the file. These names are version 1 of
//! both formats, and so must stay.

use std::net::IpAddr;

use floodwall_breaker::Force;
use floodwall_core::{Key, KeyPart, Mode};
use serde::{Deserialize, Serialize};

use crate::state::LimitOverride;

/// One operator's change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Tells it from an earlier entry that says the same.
    pub(super) id: u32,
    #[serde(flatten)]
    pub(super) change: Change,
    /// When it ends, in milliseconds since 1970.
    pub(super) until: Option<u64>,
    pub(super) by: String,
    /// When it was made, likewise.
    #[serde(default)]
    pub(super) at: u64,
}

/// What a control does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    /// Overrides a setting, for as long as the entry lasts.
    Set(Target, Value),
    /// Ends the overrides that the target covers, once.
    Clear(Target),
    /// Any other control, as the admin API takes it, once.
    Run(serde_json::Value),
}

/// What an override is of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    /// The switch of a level.
    Level(u8),
    /// Read-only mode.
    ReadOnly,
    /// All circuits of the breaker with this name.
    Breaker(String),
    /// One circuit of a breaker.
    Circuit(String, Vec<Part>),
    /// The limit with this name.
    Limit(String),
    /// The mode of the admission with this name: `policy`, a pool's or a single layer's.
    Admission(String),
    /// Everything, which can only be cleared.
    All,
}

/// A part of a circuit's key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// Text.
    Text(String),
    /// An address.
    Ip(IpAddr),
}

/// What a target is set to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Value {
    /// A switch is on.
    On,
    /// A switch is off.
    Off,
    /// Circuits are open.
    Open,
    /// Circuits are closed.
    Closed,
    /// A rule has another mode or rate.
    Terms {
        /// As a policy spells it.
        mode: Option<String>,
        /// As a policy spells it.
        rate: Option<String>,
    },
}

impl Target {
    /// One circuit of `breaker`.
    pub fn circuit(breaker: &str, key: &Key<'_>) -> Self {
        let part = |part: &KeyPart<'_>| {
            part.as_ip()
                .map_or_else(|| Part::Text(part.to_string()), Part::Ip)
        };
        Self::Circuit(breaker.to_owned(), key.parts().iter().map(part).collect())
    }

    /// Whether setting or clearing this one does so for `other` too.
    pub(super) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::All, _) => true,
            (Self::Breaker(whole), Self::Circuit(breaker, _)) => whole == breaker,
            _ => self == other,
        }
    }
}

impl Part {
    /// The key that has these parts.
    pub fn key(parts: &[Self]) -> Key<'_> {
        let mut key = Key::new();
        parts.iter().for_each(|part| match part {
            Self::Text(text) => key.push(text.as_str()),
            Self::Ip(ip) => key.push(*ip),
        });
        key
    }
}

impl Value {
    /// The value of a switch.
    pub fn switch(on: bool) -> Self {
        if on { Self::On } else { Self::Off }
    }

    /// The mode and rate, unless this is another kind of value or cannot be read.
    pub(super) fn terms(&self) -> Option<LimitOverride> {
        let Self::Terms { mode, rate } = self else {
            return None;
        };
        let mut terms = LimitOverride::new();
        if let Some(mode) = mode {
            let modes = [Mode::Enforce, Mode::Observe, Mode::Off];
            terms.mode = Some(modes.into_iter().find(|one| one.as_str() == mode)?);
        }
        terms.rate = rate.as_deref().map(str::parse).transpose().ok()?;
        Some(terms)
    }
}

impl From<Force> for Value {
    fn from(force: Force) -> Self {
        if force == Force::Open {
            Self::Open
        } else {
            Self::Closed
        }
    }
}

impl From<LimitOverride> for Value {
    fn from(terms: LimitOverride) -> Self {
        Self::Terms {
            mode: terms.mode.map(|mode| mode.as_str().to_owned()),
            rate: terms.rate.as_ref().map(ToString::to_string),
        }
    }
}
