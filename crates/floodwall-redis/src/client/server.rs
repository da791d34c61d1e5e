use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use floodwall_breaker::{Breaker, BreakerConfig, State};
use floodwall_core::{Outcome, Permit};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use redis::{RedisError, Value};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::connection::Connection;
use super::endpoint::{Endpoint, parse_host};
use super::{Command, Failure, Host};
use crate::Health;

/// Connecting goes on this long, though no request waits past its own deadline.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long past its deadline a reply is still read, so that its charge can be given back.
const GRACE: Duration = Duration::from_secs(1);
const MAX_IN_FLIGHT: usize = 10_000;

/// One server, with its own breaker: in a cluster, a dead master costs only its own keys.
pub(crate) struct Server {
    pub(crate) host: Host,
    endpoint: Endpoint,
    link: Mutex<Option<Link>>,
    breaker: Breaker,
    room: Semaphore,
    health: Mutex<Health>,
}

/// A connection that is open, or on its way.
type Link = Arc<Shared<BoxFuture<'static, Result<Connection, Failure>>>>;

impl Server {
    pub(super) fn new(host: Host, endpoint: Endpoint) -> Arc<Self> {
        let breaker = BreakerConfig::default()
            .name(format!("store {}:{}", host.0, host.1))
            .consecutive_failures(3)
            .window(Duration::from_secs(1))
            .open_for(Duration::from_millis(500))
            .max_open_for(Duration::from_secs(2))
            .probes(1);
        Arc::new(Self {
            host,
            endpoint,
            link: Mutex::new(None),
            breaker: breaker.build().expect("the settings are fixed and valid"),
            room: Semaphore::new(MAX_IN_FLIGHT),
            health: Mutex::new(Health::Connecting),
        })
    }

    /// As `HOST:PORT`, with an IPv6 address in brackets.
    pub(crate) fn address(&self) -> String {
        match &self.host {
            (host, port) if host.contains(':') => format!("[{host}]:{port}"),
            (host, port) => format!("{host}:{port}"),
        }
    }

    pub(crate) fn health(&self) -> Health {
        *self.health.lock()
    }

    /// Nothing is sent after `deadline`, but a reply that is a little late is still returned.
    pub(crate) async fn call(
        &self,
        command: Command<'_>,
        asking: bool,
        deadline: Instant,
    ) -> Result<Value, Failure> {
        let _room = self.room.try_acquire().map_err(|_| Failure::Skipped)?;
        let permit = self.breaker.try_acquire().map_err(|_| Failure::Skipped)?;
        let link = self.link();
        let mut exchange = pin!(async {
            let mut connection = match link.peek() {
                Some(ready) => ready.clone()?,
                None => Shared::clone(&link).await?,
            };
            let reply = connection.send(command, asking, deadline).await;
            reply
                .map_err(|error| self.failure(&error, &link))?
                .ok_or(Failure::Timeout)
        });
        if let Ok(result) = timeout_at(deadline, &mut exchange).await {
            self.report(permit, result.as_ref().err());
            return result;
        }
        self.report(permit, Some(&Failure::Timeout));
        if link.peek().is_none() {
            return Err(Failure::Timeout);
        }
        timeout(GRACE, exchange).await.unwrap_or_else(|_| {
            // A peer that has vanished never closes the connection.
            self.disconnect(&link);
            Err(Failure::Timeout)
        })
    }

    fn link(&self) -> Link {
        let mut link = self.link.lock();
        link.take_if(|link| matches!(link.peek(), Some(Err(_))));
        Arc::clone(link.get_or_insert_with(|| self.connect()))
    }

    fn connect(&self) -> Link {
        let (endpoint, host) = (self.endpoint.clone(), self.host.clone());
        let connecting = tokio::spawn(async move {
            let open = async { Connection::open(endpoint.client(&host)?).await };
            let opened = timeout(CONNECT_TIMEOUT, open)
                .await
                .map_err(|_| Failure::Timeout)?;
            opened.map_err(|error| endpoint.failure(&error))
        });
        let link = connecting
            .map(|joined| joined.unwrap_or(Err(Failure::Timeout)))
            .boxed()
            .shared();
        // So that the outcome is known even if every caller has given up.
        tokio::spawn(link.clone());
        Arc::new(link)
    }

    fn disconnect(&self, broken: &Link) {
        self.link.lock().take_if(|link| Arc::ptr_eq(link, broken));
    }

    fn failure(&self, error: &RedisError, link: &Link) -> Failure {
        let target = error.redirect_node().and_then(|(host, _)| parse_host(host));
        match (error.code(), target) {
            (Some(code), Some(host)) => Failure::Redirected {
                to: self.resolve(host),
                asking: code == "ASK",
            },
            (Some("TRYAGAIN"), _) => Failure::Resharding,
            (Some("FLOODWALL" | "WRONGTYPE"), _) => Failure::BadKey(error.to_string().into()),
            // A master that became a replica has a successor, which its name may now lead to.
            (None | Some("READONLY" | "NOAUTH"), _) => {
                self.disconnect(link);
                self.endpoint.failure(error)
            }
            _ => self.endpoint.failure(error),
        }
    }

    /// A cluster leaves out the host of a server that is reached as this one is.
    pub(super) fn resolve(&self, (host, port): Host) -> Host {
        match host.as_str() {
            "" | "?" => (self.host.0.clone(), port),
            _ => (host, port),
        }
    }

    fn report(&self, permit: Permit, failure: Option<&Failure>) {
        let failure =
            failure.filter(|failure| matches!(failure, Failure::Timeout | Failure::Error(_)));
        permit.finish(failure.map_or(Outcome::Success, |_| Outcome::Failure));
        let is_skipped = failure.is_some() && self.breaker.state() != State::Closed;
        let mut health = self.health.lock();
        let (before, (host, port)) = (*health, &self.host);
        match failure {
            None if before != Health::Up => {
                *health = Health::Up;
                drop(health);
                tracing::info!(host, port, "the store answers");
            }
            Some(failure) if before == Health::Connecting || before == Health::Up && is_skipped => {
                *health = Health::Down;
                drop(health);
                tracing::warn!(host, port, error = ?failure.to_string(), "the store does not answer, so `on_error` decides");
            }
            _ => {}
        }
    }
}
