//! The certificates of a `rediss://` store.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use floodwall_core::ConfigError;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::location::Location;

/// What the files held when they were read.
pub(super) struct Tls {
    authorities: Option<Vec<CertificateDer<'static>>>,
    identity: Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
    /// Made for the first connection, since the system's certificates take a while to read.
    connector: OnceLock<TlsConnector>,
}

impl Tls {
    pub(super) fn new(location: &Location) -> Result<Self, ConfigError> {
        let identity = match (&location.cert_file, &location.key_file) {
            (None, None) => None,
            (Some(_), None) => return Err(ConfigError::new("cert_file", "it needs `key_file`")),
            (None, Some(_)) => return Err(ConfigError::new("key_file", "it needs `cert_file`")),
            (Some(chain), Some(key)) => {
                Some((certificates("cert_file", chain)?, private_key(key)?))
            }
        };
        let authorities = location.ca_file.as_deref().map(|path| {
            let (all, mut roots) = (certificates("ca_file", path)?, RootCertStore::empty());
            match roots.add_parsable_certificates(all.clone()) {
                (_, 0) => Ok(all),
                _ => Err(unusable("ca_file", path, "certificate")),
            }
        });
        let tls = Self {
            authorities: authorities.transpose()?,
            identity,
            connector: OnceLock::new(),
        };
        if tls.identity.is_some() {
            let mismatch = |error| format!("it does not work with `cert_file`: {error}");
            (tls.config(Vec::new()))
                .map_err(|error| ConfigError::new("key_file", mismatch(error)))?;
        }
        Ok(tls)
    }

    /// Shakes hands with a server whose certificate is for `name`.
    pub(super) async fn connect(
        &self,
        name: &str,
        stream: TcpStream,
    ) -> io::Result<TlsStream<TcpStream>> {
        let connector = match self.connector.get() {
            Some(connector) => connector,
            None => {
                let of_system = || rustls_native_certs::load_native_certs().certs;
                let config = self.config(self.authorities.clone().unwrap_or_else(of_system));
                let config = Arc::new(config.map_err(io::Error::other)?);
                self.connector.get_or_init(|| config.into())
            }
        };
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        connector.connect(name, stream).await
    }

    fn config(
        &self,
        authorities: Vec<CertificateDer<'static>>,
    ) -> Result<ClientConfig, rustls::Error> {
        #[allow(
            deprecated,
            reason = "an app that wants post-quantum TLS installs its own"
        )]
        let ring = || Arc::new(rustls::crypto::ring::default_provider());
        let provider = CryptoProvider::get_default().cloned().unwrap_or_else(ring);
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities);
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        match &self.identity {
            Some((chain, key)) => config.with_client_auth_cert(chain.clone(), key.clone_key()),
            None => Ok(config.with_no_client_auth()),
        }
    }
}

impl PartialEq for Tls {
    fn eq(&self, other: &Self) -> bool {
        self.authorities == other.authorities && self.identity == other.identity
    }
}

fn certificates(
    setting: &'static str,
    path: &Path,
) -> Result<Vec<CertificateDer<'static>>, ConfigError> {
    let pem = read(setting, path)?;
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
    let all = all.ok().filter(|all| !all.is_empty());
    all.ok_or_else(|| unusable(setting, path, "certificate"))
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, ConfigError> {
    PrivateKeyDer::from_pem_slice(&read("key_file", path)?)
        .map_err(|_| unusable("key_file", path, "private key"))
}

fn read(setting: &'static str, path: &Path) -> Result<Vec<u8>, ConfigError> {
    let unreadable =
        |error| ConfigError::new(setting, format!("cannot read {}: {error}", path.display()));
    let pem = fs::read(path).map_err(unreadable)?;
    Ok(pem
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&pem)
        .to_vec())
}

fn unusable(setting: &'static str, path: &Path, what: &str) -> ConfigError {
    ConfigError::new(
        setting,
        format!("{} holds no usable PEM {what}", path.display()),
    )
}
