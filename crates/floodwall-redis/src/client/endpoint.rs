use std::fs;
use std::path::Path;
use std::sync::Arc;

use floodwall_core::ConfigError;
use redis::io::tcp::TcpSettings;
use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisError, TlsCertificates};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{Failure, Host};
use crate::location::Location;

/// How to connect and log in to any of the store's servers. It holds the password.
#[derive(Clone)]
pub(crate) struct Endpoint {
    info: Arc<ConnectionInfo>,
    /// What `ca_file` held.
    pub(super) authority: Option<Arc<[u8]>>,
    /// The servers that the settings name. The first is the URL's.
    pub(crate) seeds: Vec<Host>,
}

impl Endpoint {
    /// No error repeats the URL.
    pub(crate) fn new(location: &Location) -> Result<Self, ConfigError> {
        let unreadable = || {
            let problem = "write redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS, \
                           with any @, /, ? or # in the password percent-encoded";
            ConfigError::new("url", problem)
        };
        let url = location.url.trim();
        // After a /, ? or # in a password, the text before it would pass for the host, and be logged.
        let (_, rest) = url.split_once("://").ok_or_else(unreadable)?;
        if rest
            .split(['/', '?', '#'])
            .skip(1)
            .any(|part| part.contains('@'))
        {
            return Err(unreadable());
        }
        let info = url.into_connection_info().map_err(|_| unreadable())?;
        let first = match info.addr() {
            ConnectionAddr::Tcp(host, port)
            | ConnectionAddr::TcpTls {
                host,
                port,
                insecure: false,
                ..
            } => (host.clone(), *port),
            _ => return Err(unreadable()),
        };
        if location.cluster && info.redis_settings().db() != 0 {
            return Err(ConfigError::new("url", "a cluster has only database 0"));
        }
        if !location.cluster && !location.seeds.is_empty() {
            return Err(ConfigError::new("seeds", "they need `cluster`"));
        }
        let others = location.seeds.iter().map(|seed| {
            let host = parse_host(seed.trim())
                .filter(|(host, _)| !host.is_empty() && !host.contains(['@', '/']));
            host.ok_or_else(|| ConfigError::new("seeds", "write each as HOST:PORT"))
        });
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let (info, authority) = match &location.ca_file {
            Some(path) => trust(info, path).map(|(info, pem)| (info, Some(pem)))?,
            None => (info, None),
        };
        Ok(Self {
            info: Arc::new(info),
            authority,
            seeds: [Ok(first)]
                .into_iter()
                .chain(others)
                .collect::<Result<_, _>>()?,
        })
    }

    pub(crate) fn client(&self, to: &Host) -> Result<redis::Client, RedisError> {
        let mut address = self.info.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            (*host, *port) = to.clone();
        }
        if matches!(address, ConnectionAddr::TcpTls { .. }) {
            // rustls panics if it has two providers and no choice. This fails if the app has chosen.
            #[allow(
                deprecated,
                reason = "an app that wants post-quantum TLS installs its own"
            )]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        redis::Client::open(ConnectionInfo::clone(&self.info).set_addr(address))
    }

    /// A server can repeat what it was sent, so the password is taken out of what it says.
    pub(crate) fn failure(&self, error: &RedisError) -> Failure {
        let text = error.to_string();
        let password = self.info.redis_settings().password();
        Failure::Error(match password.filter(|password| !password.is_empty()) {
            // An echo of a long password is cut short, and would not be found.
            Some(_) if text.contains("with args beginning") => {
                "the server does not know a command".into()
            }
            Some(password) => text.replace(password, "***").into(),
            None => text.into(),
        })
    }
}

/// Reads `HOST:PORT`. An IPv6 address may be in brackets.
pub(crate) fn parse_host(text: &str) -> Option<Host> {
    let (host, port) = text.rsplit_once(':')?;
    Some((host.trim_matches(['[', ']']).to_owned(), port.parse().ok()?))
}

/// Has `info` trust the certificates at `path`, and gives those too.
fn trust(info: ConnectionInfo, path: &Path) -> Result<(ConnectionInfo, Arc<[u8]>), ConfigError> {
    let invalid = |problem: String| ConfigError::new("ca_file", problem);
    if !matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
        return Err(invalid("it needs a rediss:// URL".into()));
    }
    let pem = fs::read(path)
        .map_err(|error| invalid(format!("cannot read {}: {error}", path.display())))?;
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
    let unusable = || {
        invalid(format!(
            "{} holds no usable PEM certificate",
            path.display()
        ))
    };
    CertificateDer::from_pem_slice(pem).map_err(|_| unusable())?;
    let certificates = TlsCertificates {
        client_tls: None,
        root_cert: Some(pem.to_vec()),
    };
    let client = redis::Client::build_with_tls(info, certificates).map_err(|_| unusable())?;
    Ok((client.get_connection_info().clone(), pem.into()))
}
