//! A real server on loopback, which stops when it is dropped.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, iter, thread};

use floodwall::redis::RedisConfig;
use redis::FromRedisValue;
use tempfile::TempDir;

pub(super) const SYNCED: &str = "--appendonly yes --appendfsync always";

pub(super) struct RedisServer {
    pub(super) port: u16,
    arguments: String,
    folder: TempDir,
    process: Option<Child>,
}

impl RedisServer {
    pub(super) fn start(arguments: &str) -> Self {
        // Ports below those that the system hands out stay free while the server is down.
        let ports = iter::repeat_with(|| fastrand::u16(10_000..20_000));
        let is_free = |&port: &u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
        let started = ports.filter(is_free).take(5).find_map(|port| {
            let mut server = Self {
                port,
                arguments: format!("--port {port} --bind 127.0.0.1 --logfile log {arguments}"),
                folder: TempDir::new().unwrap(),
                process: None,
            };
            server.launch().then_some(server)
        });
        started.expect("the server does not start")
    }

    pub(super) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Settings under which a busy machine causes no timeout.
    pub(super) fn config(&self) -> RedisConfig {
        RedisConfig::new(self.url()).timeout(Duration::from_secs(20))
    }

    pub(super) fn run<T: FromRedisValue>(&self, line: &str) -> T {
        let words: Vec<_> = line.split(' ').collect();
        self.query(redis::cmd(words[0]).arg(&words[1..]))
    }

    pub(super) fn query<T: FromRedisValue>(&self, command: &redis::Cmd) -> T {
        let client = redis::Client::open(self.url()).unwrap();
        (command.query(&mut client.get_connection().unwrap())).unwrap()
    }

    pub(super) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            process.wait().unwrap();
        }
    }

    pub(super) fn restart(&mut self) {
        self.kill();
        assert!((0..5).any(|_| self.launch()), "it does not start again");
    }

    fn launch(&mut self) -> bool {
        let log = self.folder.path().join("log");
        let _ = fs::remove_file(&log);
        let spawn = |program| {
            let mut command = Command::new(program);
            (command.args(["--save", ""])).args(self.arguments.split_whitespace());
            (command.current_dir(&self.folder).stdout(Stdio::null())).spawn()
        };
        let process = spawn("redis-server").or_else(|_| spawn("valkey-server"));
        let process = (self.process).insert(process.expect("there is no redis-server on PATH"));
        let is_ready = || fs::read_to_string(&log).is_ok_and(|it| it.contains("Ready to accept"));
        while process.try_wait().unwrap().is_none() && !is_ready() {
            thread::sleep(Duration::from_millis(5));
        }
        is_ready()
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        self.kill();
    }
}
