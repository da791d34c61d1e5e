//! A Redis server on loopback, which ends when it is dropped.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use tempfile::TempDir;

pub(crate) struct Redis {
    process: Child,
    _folder: TempDir,
}

/// An address at which nothing listens yet.
pub(crate) fn free_address() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap()
}

impl Redis {
    pub(crate) fn start(address: SocketAddr) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let start = |program| {
            Command::new(program)
                .args(["--bind", "127.0.0.1", "--save", "", "--port"])
                .arg(address.port().to_string())
                .current_dir(&folder)
                .stdout(Stdio::null())
                .spawn()
        };
        let process = start("redis-server").or_else(|_| start("valkey-server"));
        let redis = Self {
            process: process.unwrap(),
            _folder: folder,
        };
        let is_up = |_| {
            thread::sleep(Duration::from_millis(20));
            TcpStream::connect(address).is_ok()
        };
        assert!((0..1000).any(is_up));
        redis
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
