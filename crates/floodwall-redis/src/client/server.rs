use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use floodwall_breaker::{Breaker, BreakerConfig, State};
use floodwall_core::{Outcome, Permit};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use redis::aio::{PubSub, PubSubStream};
use redis::{RedisError, Value};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::connection::{Command, Connection, Session};
use super::endpoint::{Endpoint, parse_host};
use super::failure::{Failure, Host};
use super::sentinels::Sentinels;
use crate::Health;

/// Connecting goes on this long, though no request waits past its own deadline.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long past its deadline a reply is still read, so that its charge can be given back.
const GRACE: Duration = Duration::from_secs(1);
const MAX_IN_FLIGHT: usize = 10_000;

/// One server, with its own breaker: in a cluster, a dead master costs only its own keys.
pub(crate) struct Server {
    pub(crate) host: Host,
    route: Arc<Route>,
    link: Mutex<Option<Link>>,
    breaker: Breaker,
    room: Semaphore,
    health: Mutex<Health>,
}

/// How a server is reached.
struct Route {
    endpoint: Endpoint,
    /// Those who say where it is, in which case it is whichever server is their master.
    sentinels: Option<Sentinels>,
    /// Where it was last known to be.
    host: Mutex<Host>,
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
            route: Arc::new(Route {
                sentinels: Sentinels::of(&endpoint),
                host: Mutex::new(host.clone()),
                endpoint,
            }),
            host,
            link: Mutex::new(None),
            breaker: breaker.build().expect("the settings are fixed and valid"),
            room: Semaphore::new(MAX_IN_FLIGHT),
            health: Mutex::new(Health::Connecting),
        })
    }

    /// As `HOST:PORT`, with an IPv6 address in brackets.
    pub(crate) fn address(&self) -> String {
        match &*self.route.host.lock() {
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
                .map_err(|error| self.failure(&error, command, &link))?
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

    /// Asks any Sentinels where the master is, and leaves a server that no longer is it.
    pub(super) async fn follow_sentinels(&self) -> Result<(), Failure> {
        let before = self.route.host.lock().clone();
        if self.route.locate().await? != before {
            // A connection that is on its way has asked them too.
            self.link.lock().take_if(|link| link.peek().is_some());
        }
        Ok(())
    }

    /// The messages on `channel`, from a connection of their own.
    pub(crate) async fn subscribe(&self, channel: &str) -> Result<PubSubStream, Failure> {
        let (endpoint, host) = (&self.route.endpoint, self.route.host.lock().clone());
        let subscribe = async {
            let mut connection = PubSub::new(&endpoint.login, endpoint.open(&host).await?).await?;
            connection.subscribe(channel).await?;
            Ok(connection.into_on_message())
        };
        let subscribed = timeout(CONNECT_TIMEOUT, subscribe).await;
        let denied = |error: RedisError| match error.code() {
            Some(_) => Failure::Denied(endpoint.failure(&error).to_string().into()),
            None => endpoint.failure(&error),
        };
        subscribed.map_err(|_| Failure::Timeout)?.map_err(denied)
    }

    fn link(&self) -> Link {
        let mut link = self.link.lock();
        link.take_if(|link| match link.peek() {
            Some(Ok(connection)) => connection.session.is_closed(),
            failed => failed.is_some(),
        });
        Arc::clone(link.get_or_insert_with(|| self.connect()))
    }

    fn connect(&self) -> Link {
        let route = Arc::clone(&self.route);
        let connecting = tokio::spawn(async move {
            let opened = timeout(CONNECT_TIMEOUT, route.open()).await;
            opened.map_err(|_| Failure::Timeout)?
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

    fn failure(&self, error: &RedisError, command: Command<'_>, link: &Link) -> Failure {
        let endpoint = &self.route.endpoint;
        let target = error.redirect_node().and_then(|(host, _)| parse_host(host));
        // Redis 6.2 reports an error inside a script as `ERR`, with the real code in its text.
        let says = |code| {
            error.code() == Some(code) || error.detail().is_some_and(|text| text.contains(code))
        };
        match (error.code(), target) {
            (Some(code), Some(host)) => Failure::Redirected {
                to: self.resolve(host),
                asking: code == "ASK",
            },
            (Some("TRYAGAIN"), _) => Failure::Resharding,
            (Some("CROSSSLOT"), _) => Failure::CrossSlot,
            _ if says("WRONGTYPE") => Failure::BadKey(error.to_string().into()),
            (Some("NOPERM" | "ERR"), _) if matches!(command, Command::Optional(_)) => {
                Failure::Denied(endpoint.failure(error).to_string().into())
            }
            // A master that became a replica has a successor, which its name may now lead to.
            (code, _) if code.is_none() || says("READONLY") || says("NOAUTH") => {
                self.disconnect(link);
                endpoint.failure(error)
            }
            _ => endpoint.failure(error),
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
        let (before, server) = (*health, || self.address());
        match failure {
            None if before != Health::Up => {
                *health = Health::Up;
                drop(health);
                tracing::info!(server = server(), "the store answers");
            }
            Some(failure) if before == Health::Connecting || before == Health::Up && is_skipped => {
                *health = Health::Down;
                drop(health);
                tracing::warn!(server = server(), error = ?failure.to_string(), "the store does not answer, so `on_error` decides");
            }
            _ => {}
        }
    }
}

impl Route {
    async fn locate(&self) -> Result<Host, Failure> {
        if let Some(sentinels) = &self.sentinels {
            let master = sentinels.master().await?;
            *self.host.lock() = master;
        }
        Ok(self.host.lock().clone())
    }

    async fn open(&self) -> Result<Connection, Failure> {
        let (endpoint, last) = (&self.endpoint, self.host.lock().clone());
        // While no Sentinel answers, nothing can replace the master that they last named.
        let host = match self.locate().await {
            Err(_) if !endpoint.seeds.contains(&last) => last,
            located => located?,
        };
        let open = async {
            let session = Session::open(endpoint.open(&host).await?, &endpoint.login).await?;
            Connection::new(session).await
        };
        open.await.map_err(|error| endpoint.failure(&error))
    }
}
