use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use floodwall_core::ConfigError;
use futures_util::FutureExt;
use futures_util::future::select_ok;
use redis::{ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisError};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};

use super::failure::{Failure, Host};
use super::tls::Tls;
use crate::location::Location;

/// A quiet connection is probed this often, so that no firewall forgets it unnoticed.
const KEEPALIVE: Duration = Duration::from_secs(5);

/// How to connect and log in to any of the store's servers. It holds the passwords.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(super) login: Arc<RedisConnectionInfo>,
    pub(super) tls: Option<Arc<Tls>>,
    /// The servers that the settings name. The first is the URL's.
    pub(crate) seeds: Vec<Host>,
    /// If those are Sentinels: the name of their master, and how to log in to them.
    pub(super) sentinel: Option<Arc<(String, RedisConnectionInfo)>>,
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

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
        if !location.cluster && location.sentinel_master.is_none() && !location.seeds.is_empty() {
            return Err(ConfigError::new(
                "seeds",
                "they need `cluster` or `sentinel_master`",
            ));
        }
        let others = location.seeds.iter().map(|seed| {
            let host = parse_host(seed.trim())
                .filter(|(host, _)| !host.is_empty() && !host.contains(['@', '/']));
            host.ok_or_else(|| ConfigError::new("seeds", "write each as HOST:PORT"))
        });
        Ok(Self {
            login: Arc::new(info.redis_settings().clone()),
            tls: tls(
                location,
                matches!(info.addr(), ConnectionAddr::TcpTls { .. }),
            )?,
            sentinel: sentinel(location)?.map(Arc::new),
            seeds: [Ok(first)]
                .into_iter()
                .chain(others)
                .collect::<Result<_, _>>()?,
        })
    }

    pub(super) async fn open(&self, to: &Host) -> io::Result<Box<dyn Stream>> {
        let Some(tls) = &self.tls else {
            return Ok(Box::new(connect(to).await?));
        };
        let (announced, named) = (&to.0, &self.seeds[0].0);
        match tls.connect(announced, connect(to).await?).await {
            // A server that was announced by its address often has a certificate for the URL's name.
            Err(_) if announced != named && announced.parse::<IpAddr>().is_ok() => {
                Ok(Box::new(tls.connect(named, connect(to).await?).await?))
            }
            stream => Ok(Box::new(stream?)),
        }
    }

    /// A server can repeat what it was sent, so the passwords are taken out of what it says.
    pub(crate) fn failure(&self, error: &RedisError) -> Failure {
        let logins = self.sentinel.iter().map(|sentinel| &sentinel.1);
        let passwords = logins
            .chain([&*self.login])
            .filter_map(RedisConnectionInfo::password);
        let hide = |text: String, password| match text.contains("with args beginning") {
            // An echo of a long password is cut short, and would not be found.
            true => "the server does not know a command".into(),
            false => text.replace(password, "***"),
        };
        let passwords = passwords.filter(|password| !password.is_empty());
        Failure::Error(passwords.fold(error.to_string(), hide).into())
    }
}

/// Reads `HOST:PORT`. An IPv6 address may be in brackets.
pub(crate) fn parse_host(text: &str) -> Option<Host> {
    let (host, port) = text.rsplit_once(':')?;
    Some((host.trim_matches(['[', ']']).to_owned(), port.parse().ok()?))
}

/// Connects to whichever of the host's addresses answers first.
async fn connect((host, port): &Host) -> io::Result<TcpStream> {
    let addresses = lookup_host((host.as_str(), *port)).await?;
    let attempts: Vec<_> = addresses.map(|to| TcpStream::connect(to).boxed()).collect();
    if attempts.is_empty() {
        return Err(io::Error::other("the host has no address"));
    }
    let (stream, _) = select_ok(attempts).await?;
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    Ok(stream)
}

fn tls(location: &Location, is_asked_for: bool) -> Result<Option<Arc<Tls>>, ConfigError> {
    if is_asked_for {
        return Ok(Some(Arc::new(Tls::new(location)?)));
    }
    let files = [
        ("ca_file", &location.ca_file),
        ("cert_file", &location.cert_file),
        ("key_file", &location.key_file),
    ];
    match files.into_iter().find(|(_, file)| file.is_some()) {
        Some((setting, _)) => Err(ConfigError::new(setting, "it needs a rediss:// URL")),
        None => Ok(None),
    }
}

fn sentinel(location: &Location) -> Result<Option<(String, RedisConnectionInfo)>, ConfigError> {
    let mut login = RedisConnectionInfo::default();
    match (&location.sentinel_user, &location.sentinel_password) {
        (Some(_), None) => return Err(ConfigError::new("sentinel_user", "it needs a password")),
        (Some(user), Some(password)) => login = login.set_username(user).set_password(&**password),
        (None, Some(password)) => login = login.set_password(&**password),
        (None, None) => {}
    }
    let invalid = |problem| Err(ConfigError::new("sentinel_master", problem));
    match location.sentinel_master.as_deref().map(str::trim) {
        None if login.password().is_some() => invalid("a Sentinel's password needs it"),
        None => Ok(None),
        Some("") => invalid("write the name that the Sentinels know the master by"),
        Some(_) if location.cluster => invalid("a cluster has no Sentinels"),
        Some(master) => Ok(Some((master.to_owned(), login))),
    }
}
