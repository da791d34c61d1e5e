use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, ErrorKind, RedisResult, ServerErrorKind, Value};
use tokio::time::Instant;

use crate::script::{self, ScriptCall};

/// What a server is asked.
#[derive(Clone, Copy)]
pub(crate) enum Command<'a> {
    Script(&'a ScriptCall),
    Plain(&'a Cmd),
}

/// One connection, which all requests share. It never sends a command again by itself.
#[derive(Clone)]
pub(super) struct Connection {
    redis: MultiplexedConnection,
    opened: Instant,
    /// The latest that the server's clock can have read at `opened`, in microseconds.
    server_time: Arc<AtomicI64>,
}

impl Connection {
    pub(super) async fn open(client: redis::Client) -> RedisResult<Self> {
        let untimed = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let mut redis = client
            .get_multiplexed_async_connection_with_config(&untimed)
            .await?;
        let opened = Instant::now();
        let (seconds, micros): (i64, i64) = redis::cmd("TIME").query_async(&mut redis).await?;
        Ok(Self {
            redis,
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
            let order = match command {
                _ if sent >= deadline => return Ok(None),
                Command::Plain(command) => return self.query(command, asking).await.map(Some),
                Command::Script(order) => order,
            };
            let reply = match self.query(&self.eval(order, whole, deadline), asking).await {
                Err(error)
                    if !whole && error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) =>
                {
                    whole = true;
                    continue;
                }
                reply => reply?,
            };
            let Value::BulkString(bytes) = &reply else {
                return Ok(Some(reply));
            };
            let Some((clock, rest)) = bytes.split_first_chunk() else {
                return Ok(Some(reply));
            };
            if Instant::now() < deadline {
                let clock = f64::from_le_bytes(*clock) as i64;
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
    fn eval(&self, order: &ScriptCall, whole: bool, deadline: Instant) -> Cmd {
        let mut command = Cmd::with_capacity(5 + order.keys.len(), 512);
        match whole {
            true => command.arg("EVAL").arg(script::SOURCE),
            false => command.arg("EVALSHA").arg(script::HASH.as_str()),
        };
        command.arg(order.keys.len());
        for key in &order.keys {
            command.arg(&**key);
        }
        let deadline = self
            .server_time
            .load(Relaxed)
            .saturating_add(self.micros(deadline));
        command.arg(deadline).arg(order.body.as_slice());
        command
    }

    async fn query(&mut self, command: &Cmd, asking: bool) -> RedisResult<Value> {
        let reply = match asking {
            false => self.redis.send_packed_command(command).await?,
            true => {
                let mut both = redis::pipe();
                both.cmd("ASKING").add_command(command.clone());
                let mut replies = self.redis.send_packed_commands(&both, 1, 1).await?;
                replies.pop().unwrap_or(Value::Nil)
            }
        };
        reply.extract_error()
    }

    fn micros(&self, time: Instant) -> i64 {
        time.duration_since(self.opened).as_micros() as i64
    }
}
