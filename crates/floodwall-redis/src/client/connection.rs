use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, RedisConnectionInfo, RedisResult, ServerErrorKind, Value,
};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::endpoint::Stream;
use crate::script::ScriptCall;

/// What a server is asked.
#[derive(Clone, Copy)]
pub(crate) enum Command<'a> {
    Script(&'a ScriptCall),
    Plain(&'a Cmd),
    /// A command that the user may lack the right to, which is then no fault of the server's.
    Optional(&'a Cmd),
}

/// A connection that is logged in. It closes when its last clone is dropped.
#[derive(Clone)]
pub(super) struct Session {
    pub(super) redis: MultiplexedConnection,
    driver: Arc<Driver>,
}

struct Driver(JoinHandle<()>);

/// One connection to a master, which all requests share. It never sends a command again by itself.
#[derive(Clone)]
pub(super) struct Connection {
    pub(super) session: Session,
    opened: Instant,
    /// The latest that the server's clock can have read at `opened`, in microseconds.
    server_time: Arc<AtomicI64>,
}

impl Session {
    pub(super) async fn open(
        stream: Box<dyn Stream>,
        login: &RedisConnectionInfo,
    ) -> RedisResult<Self> {
        let untimed = AsyncConnectionConfig::new().set_response_timeout(None);
        let (redis, driver) =
            MultiplexedConnection::new_with_config(login, stream, untimed).await?;
        let driver = Arc::new(Driver(tokio::spawn(driver)));
        Ok(Self { redis, driver })
    }

    /// Whether the server has closed it, as many do after some idle minutes.
    pub(super) fn is_closed(&self) -> bool {
        self.driver.0.is_finished()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Connection {
    pub(super) async fn new(mut session: Session) -> RedisResult<Self> {
        let (opened, time) = (Instant::now(), redis::cmd("TIME"));
        let (seconds, micros): (i64, i64) = time.query_async(&mut session.redis).await?;
        Ok(Self {
            session,
            opened,
            server_time: Arc::new(AtomicI64::new(
                seconds.saturating_mul(1_000_000).saturating_add(micros),
            )),
        })
    }

    /// The reply, or `None` if the deadline passed and nothing was done. `asking` is for a slot
    /// that is on its way to this server.
    pub(super) async fn send(
        &mut self,
        command: Command<'_>,
        asking: bool,
        deadline: Instant,
    ) -> RedisResult<Option<Value>> {
        // A pipeline cannot react to NOSCRIPT, so it always has the whole script.
        let mut whole = asking;
        loop {
            let sent = Instant::now();
            let call = match command {
                _ if sent >= deadline => return Ok(None),
                Command::Plain(command) | Command::Optional(command) => {
                    return self.query(command, asking).await.map(Some);
                }
                Command::Script(call) => call,
            };
            let reply = match self.query(&self.eval(call, whole, deadline), asking).await {
                Err(error)
                    if !whole && error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) =>
                {
                    whole = true;
                    continue;
                }
                reply => reply?,
            };
            let Some([Value::Int(clock), rest @ ..]) = reply.as_sequence() else {
                return Ok(Some(reply));
            };
            if Instant::now() < deadline {
                self.server_time
                    .store(clock.saturating_sub(self.micros(sent)), Relaxed);
            }
            // With only its time, the script says that it came too late and did nothing. If there
            // is time left after all, the server's clock has jumped.
            if !rest.is_empty() {
                return Ok(Some(reply));
            }
        }
    }

    /// The script is told the deadline, so that a frozen server charges no backlog when it wakes.
    fn eval(&self, call: &ScriptCall, whole: bool, deadline: Instant) -> Cmd {
        let words = 4 + call.keys.len() + call.arguments.len();
        let mut command = Cmd::with_capacity(words, 160 * words);
        match whole {
            true => command.arg("EVAL").arg(call.script.source),
            false => command.arg("EVALSHA").arg(call.script.hash()),
        };
        command.arg(call.keys.len());
        for key in &call.keys {
            command.arg(&**key);
        }
        command.arg((self.server_time.load(Relaxed)).saturating_add(self.micros(deadline)));
        for argument in &call.arguments {
            command.arg(argument.as_slice());
        }
        command
    }

    async fn query(&mut self, command: &Cmd, asking: bool) -> RedisResult<Value> {
        let redis = &mut self.session.redis;
        let reply = match asking {
            false => redis.send_packed_command(command).await?,
            true => {
                let mut both = redis::pipe();
                both.cmd("ASKING").add_command(command.clone());
                let mut replies = redis.send_packed_commands(&both, 1, 1).await?;
                replies.pop().unwrap_or(Value::Nil)
            }
        };
        reply.extract_error()
    }

    fn micros(&self, time: Instant) -> i64 {
        time.duration_since(self.opened).as_micros() as i64
    }
}
