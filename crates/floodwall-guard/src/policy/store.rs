use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{List, OnError, Text, Time};

/// The Redis or Valkey server through which nodes share fleet limits.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table of settings")]
#[non_exhaustive]
pub struct Store {
    /// A `redis://` or `rediss://` URL. It may hold a password, so `Debug` leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Instead of `url`: the environment variable that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url_env: Option<String>,
    /// The certificates to trust for `rediss://`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_file: Option<PathBuf>,
    /// The certificate to show the server, with `key_file`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cert_file: Option<PathBuf>,
    /// The private key of `cert_file`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_file: Option<PathBuf>,
    /// The name by which Sentinels know the master. The URL's server and the `seeds` are then Sentinels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sentinel_master: Option<String>,
    /// The user as which to log in to the Sentinels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sentinel_user: Option<String>,
    /// The environment variable with the Sentinels' password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sentinel_password_env: Option<String>,
    /// Whether the server is a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<bool>,
    /// More Sentinels, or more of a cluster's servers, as `HOST:PORT`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seeds: Option<List<Text>>,
    /// What all keys start with. The default is `floodwall`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// The environment variable with a secret to mix into the digests of keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_secret_env: Option<String>,
    /// How long a call to the store may take. The default is `50ms`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Time>,
    /// What fleet limits do while it cannot be reached. The default is `local`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_error: Option<OnError>,
    /// How long a node may hold a batch of a hot key's quota. By default it takes none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<Time>,
    /// How often a node asks about a key that it knows to be refused. The default is `1s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recheck: Option<Time>,
    /// How often a node reports to the store. The default is `1s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heartbeat: Option<Time>,
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("cluster", &self.cluster)
            .field("prefix", &self.prefix)
            .field("timeout", &self.timeout)
            .field("on_error", &self.on_error)
            .field("lease", &self.lease)
            .finish_non_exhaustive()
    }
}
