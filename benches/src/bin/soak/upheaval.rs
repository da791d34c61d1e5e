//! What keeps changing under the server: its store and its policy.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};

pub(crate) const POLICY_FILE: &str = "floodwall.toml";

/// A `redis-server` of the soak's own.
pub(crate) struct Redis {
    command: Command,
    process: Child,
    address: SocketAddr,
    /// Keeps the port from other programs while the server is down.
    _reservation: TcpSocket,
}

impl Redis {
    pub(crate) fn start(folder: &Path) -> Result<Self> {
        let reservation = TcpSocket::new_v4()?;
        reservation.set_reuseaddr(true)?;
        reservation.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = reservation.local_addr()?;
        let mut command = Command::new("redis-server");
        command
            .args(["--bind", "127.0.0.1", "--save", "", "--port"])
            .arg(address.port().to_string())
            .current_dir(folder)
            .stdout(Stdio::null())
            .kill_on_drop(true);
        Ok(Self {
            process: command.spawn().context("redis-server must be on PATH")?,
            command,
            address,
            _reservation: reservation,
        })
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    pub(crate) async fn kill(&mut self) -> Result<()> {
        Ok(self.process.kill().await?)
    }

    pub(crate) fn restart(&mut self) -> Result<()> {
        self.process = self.command.spawn()?;
        Ok(())
    }
}

/// The file that the server watches.
pub(crate) struct PolicyFile {
    path: PathBuf,
    redis: String,
    turn: u64,
}

impl PolicyFile {
    pub(crate) fn create(folder: &Path, redis: String) -> Result<Self> {
        let path = folder.join(POLICY_FILE);
        let mut file = Self {
            path,
            redis,
            turn: 0,
        };
        file.rewrite()?;
        Ok(file)
    }

    /// Writes the next policy. One in 25 has an error.
    pub(crate) fn rewrite(&mut self) -> Result<()> {
        self.turn += 1;
        let turn = self.turn;
        let in_turn = |every, [first, second]: [&'static str; 2]| match turn / every % 2 {
            0 => first,
            _ => second,
        };
        let rate = match turn % 25 {
            0 => "many",
            _ => in_turn(1, ["4", "8"]),
        };
        let text = include_str!("policy.toml")
            .replace("$REDIS", &self.redis)
            .replace("$TURN", &turn.to_string())
            .replace("$RATE", rate)
            .replace("$QUEUE", in_turn(2, ["50", "200"]))
            .replace("$CACHE", in_turn(3, ["512", "1024"]))
            .replace("$LEASE", in_turn(7, ["", "lease = '100ms'"]))
            .replace("$ALGORITHM", in_turn(23, ["token-bucket", "fixed-window"]));
        let draft = self.path.with_extension("new");
        fs::write(&draft, text)?;
        Ok(fs::rename(draft, &self.path)?)
    }
}
