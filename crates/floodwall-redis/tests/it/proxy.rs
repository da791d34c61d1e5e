//! A network between a node and its server that can hold replies back or lose them.

use std::sync::Arc;

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::servers::Server;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Replies {
    Pass,
    Hold,
    /// The connection breaks instead.
    Lose,
}

pub(crate) struct Proxy {
    pub(crate) url: String,
    replies: Arc<watch::Sender<Replies>>,
}

impl Proxy {
    pub(crate) async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("redis://{}", listener.local_addr().unwrap());
        let replies = Arc::new(watch::Sender::new(Replies::Pass));
        let (port, setting) = (server.port, Arc::clone(&replies));
        tokio::spawn(async move {
            while let Ok((node, _)) = listener.accept().await {
                tokio::spawn(relay(node, port, setting.subscribe()));
            }
        });
        Self { url, replies }
    }

    pub(crate) fn set(&self, replies: Replies) {
        self.replies.send_replace(replies);
    }
}

async fn relay(
    mut node: TcpStream,
    port: u16,
    mut replies: watch::Receiver<Replies>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    let ((mut from_node, mut to_node), (mut from_server, mut to_server)) =
        (node.split(), server.split());
    let back = async {
        let mut bytes = [0; 4096];
        loop {
            let length = from_server.read(&mut bytes).await?;
            let fate = replies
                .wait_for(|&fate| fate != Replies::Hold)
                .await
                .map(|fate| *fate);
            if length == 0 || fate.ok() != Some(Replies::Pass) {
                return Ok(());
            }
            to_node.write_all(&bytes[..length]).await?;
        }
    };
    tokio::select! {
        result = io::copy(&mut from_node, &mut to_server) => result.map(drop),
        result = back => result,
    }
}
