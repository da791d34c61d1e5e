//! Asks Sentinels where their master is.

use std::cmp::Reverse;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use redis::{RedisConnectionInfo, RedisResult};
use tokio::time::timeout;

use super::connection::Session;
use super::endpoint::Endpoint;
use super::failure::{Failure, Host};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Sentinels {
    endpoint: Endpoint,
    master: String,
    login: RedisConnectionInfo,
    /// A connection to each of the endpoint's seeds.
    sessions: Vec<Mutex<Option<Session>>>,
}

impl Sentinels {
    /// The endpoint's Sentinels, if it has any.
    pub(super) fn of(endpoint: &Endpoint) -> Option<Self> {
        let (master, login) = endpoint.sentinel.as_deref()?.clone();
        Some(Self {
            sessions: endpoint.seeds.iter().map(|_| Mutex::default()).collect(),
            endpoint: endpoint.clone(),
            master,
            login,
        })
    }

    /// The master that most of those which answer name, since one that is cut off names the old one.
    pub(super) async fn master(&self) -> Result<Host, Failure> {
        let ask = async |index| (index, self.ask(index).await);
        let mut answers: FuturesUnordered<_> = (0..self.sessions.len()).map(ask).collect();
        let (mut named, mut failure) = (Vec::new(), Failure::Timeout);
        let votes = |named: &[(usize, Host)], host: &Host| {
            named.iter().filter(|one| one.1 == *host).count()
        };
        while let Some((index, answer)) = answers.next().await {
            match answer {
                Ok(host) if 2 * (votes(&named, &host) + 1) > self.sessions.len() => {
                    return Ok(host);
                }
                Ok(host) => named.push((index, host)),
                Err(error) => failure = error,
            }
        }
        let best =
            (named.iter()).max_by_key(|(index, host)| (votes(&named, host), Reverse(*index)));
        let unknown = || Failure::Error(format!("no Sentinel names the master: {failure}").into());
        best.map(|(_, host)| host.clone()).ok_or_else(unknown)
    }

    async fn ask(&self, index: usize) -> Result<Host, Failure> {
        let answer = timeout(ANSWER_TIMEOUT, self.query(index)).await;
        if !matches!(answer, Ok(Ok(_))) {
            *self.sessions[index].lock() = None;
        }
        let answer = answer.map_err(|_| Failure::Timeout)?;
        let unknown = || Failure::Error("it does not know that `sentinel_master`".into());
        (answer.map_err(|error| self.endpoint.failure(&error))?).ok_or_else(unknown)
    }

    async fn query(&self, index: usize) -> RedisResult<Option<Host>> {
        let kept = self.sessions[index].lock().clone();
        let mut session = match kept.filter(|session| !session.is_closed()) {
            Some(session) => session,
            None => {
                let stream = self.endpoint.open(&self.endpoint.seeds[index]).await?;
                let session = Session::open(stream, &self.login).await?;
                self.sessions[index].lock().insert(session).clone()
            }
        };
        let mut command = redis::cmd("SENTINEL");
        command.arg("GET-MASTER-ADDR-BY-NAME").arg(&self.master);
        command.query_async(&mut session.redis).await
    }
}
