//! Real servers, which stop when they are dropped.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use floodwall_core::ManualClock;
use floodwall_redis::RedisStore;
use redis::{FromRedisValue, InfoDict, RedisResult};
use tempfile::TempDir;

pub(crate) struct Server {
    pub(crate) port: u16,
    /// A second port, for a cluster's bus or for TLS.
    pub(crate) other_port: u16,
    arguments: Vec<String>,
    folder: TempDir,
    process: Option<Child>,
}

impl Server {
    pub(crate) fn start() -> Self {
        Self::with(|_| String::new())
    }

    /// `settings` gets the second port, and gives further arguments.
    pub(crate) fn with(settings: impl Fn(u16) -> String) -> Self {
        Self::with_file("save \"\"\nrepl-diskless-sync-delay 0\n", settings)
    }

    fn with_file(lines: &str, settings: impl Fn(u16) -> String) -> Self {
        // Someone else can take a port between our finding it and the server's binding it.
        let attempt = |_| {
            let (port, other_port) = free_ports();
            let mut server = Self {
                port,
                other_port,
                arguments: settings(other_port)
                    .split_whitespace()
                    .map(Into::into)
                    .collect(),
                folder: TempDir::new().unwrap(),
                process: None,
            };
            fs::write(server.folder.path().join("conf"), lines).unwrap();
            server.launch().then_some(server)
        };
        (0..5).find_map(attempt).expect("the server does not start")
    }

    /// A Sentinel that watches `master` under the name `fleet`, with further lines of settings.
    pub(crate) fn sentinel(master: &Self, settings: &str) -> Self {
        let lines = format!(
            "sentinel monitor fleet 127.0.0.1 {} 2\nsentinel down-after-milliseconds fleet 1000\n\
             sentinel failover-timeout fleet 2000\n{settings}\n",
            master.port
        );
        Self::with_file(&lines, |_| "--sentinel".into())
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// A node of its own, with [`strict`](crate::strict) settings.
    pub(crate) fn node(&self) -> RedisStore {
        crate::strict(self.url()).build().unwrap()
    }

    /// A node whose calls go by `clock` instead of the server's.
    pub(crate) fn node_on(&self, clock: &ManualClock) -> RedisStore {
        let config = crate::strict(self.url()).node_time_for_tests();
        config.build_with_clock(clock).unwrap()
    }

    pub(crate) fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.query(redis::cmd(words[0]).arg(&words[1..])).unwrap()
    }

    pub(crate) fn query<T: FromRedisValue>(&self, command: &redis::Cmd) -> RedisResult<T> {
        command.query(&mut redis::Client::open(self.url())?.get_connection()?)
    }

    /// The keys of limits.
    pub(crate) fn keys(&self) -> Vec<String> {
        self.run(&["KEYS", "*:{????????}:*"])
    }

    /// How often it has run `command`, in scripts too.
    pub(crate) fn calls(&self, command: &str) -> u64 {
        let stats: InfoDict = self.run(&["INFO", "commandstats"]);
        let line = stats.get::<String>(&format!("cmdstat_{command}"));
        line.map_or(0, |line| {
            line.split(['=', ',']).nth(1).unwrap().parse().unwrap()
        })
    }

    pub(crate) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            process.wait().unwrap();
        }
    }

    pub(crate) fn restart(&mut self) {
        self.kill();
        assert!(
            (0..5).any(|_| self.launch()),
            "the server does not start again"
        );
    }

    pub(crate) fn signal(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.process.as_ref().unwrap().id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Whether it came up. Its own log says so, since what answers on the port could be another.
    fn launch(&mut self) -> bool {
        let log = self.folder.path().join("log");
        let _ = fs::remove_file(&log);
        let spawn = |program: &str| {
            Command::new(program)
                .args(["conf", "--bind", "127.0.0.1", "--logfile", "log", "--port"])
                .arg(self.port.to_string())
                .args(&self.arguments)
                .current_dir(self.folder.path())
                .stdout(Stdio::null())
                .spawn()
        };
        let process = spawn("redis-server").or_else(|_| spawn("valkey-server"));
        let process = self
            .process
            .insert(process.expect("redis-server or valkey-server must be on PATH"));
        while process.try_wait().unwrap().is_none() {
            let is_ready =
                |log: String| log.contains("Ready to accept") || log.contains("+monitor");
            if fs::read_to_string(&log).is_ok_and(is_ready) {
                return true;
            }
            thread::sleep(Duration::from_millis(5));
        }
        false
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Two ports below those that the system hands out, so that they stay free while their server is
/// down. They are as far apart as Redis 6.2 has a cluster's bus.
fn free_ports() -> (u16, u16) {
    let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(12_000..22_000))
        .map(|port| (port, port + 10_000))
        .find(|&(port, other)| is_free(port) && is_free(other))
        .unwrap()
}
