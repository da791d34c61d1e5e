//! Stands in for a database: sixteen workers that take about 20 ms, and finish abandoned work.
//!
//! A query is a number, and its answer is the same number. Each server has one connection.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc, oneshot};

pub(crate) async fn serve(listener: TcpListener) -> io::Result<()> {
    loop {
        let (connection, _) = listener.accept().await?;
        connection.set_nodelay(true)?;
        tokio::spawn(answer(connection));
    }
}

async fn answer(connection: TcpStream) -> io::Result<()> {
    static WORKERS: Semaphore = Semaphore::const_new(16);
    let (queries, mut answers) = connection.into_split();
    let (done, mut finished) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(query) = finished.recv().await {
            answers.write_u64(query).await?;
        }
        io::Result::Ok(())
    });
    let mut queries = BufReader::new(queries);
    loop {
        let (query, done) = (queries.read_u64().await?, done.clone());
        tokio::spawn(async move {
            let _worker = WORKERS.acquire().await;
            // tokio rounds a sleep up to the next millisecond.
            tokio::time::sleep(Duration::from_millis(fastrand::u64(9..=29))).await;
            done.send(query)
        });
    }
}

#[derive(Clone)]
pub(crate) struct Client(mpsc::UnboundedSender<oneshot::Sender<()>>);

impl Client {
    pub(crate) async fn connect(pool: SocketAddr) -> io::Result<Self> {
        let connection = TcpStream::connect(pool).await?;
        connection.set_nodelay(true)?;
        let (client, callers) = mpsc::unbounded_channel();
        tokio::spawn(relay(connection, callers));
        Ok(Self(client))
    }

    pub(crate) async fn query(&self) {
        let (caller, answer) = oneshot::channel();
        self.0.send(caller).expect("the pool outlives the servers");
        answer.await.expect("the pool outlives the servers");
    }
}

async fn relay(
    connection: TcpStream,
    mut callers: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
) -> io::Result<()> {
    let (answers, mut queries) = connection.into_split();
    let (read, mut answered) = mpsc::unbounded_channel();
    // A read that `select!` cancels would lose half a number.
    tokio::spawn(async move {
        let mut answers = BufReader::new(answers);
        while let Ok(query) = answers.read_u64().await
            && read.send(query).is_ok()
        {}
    });
    let (mut waiting, mut sent) = (HashMap::new(), 0);
    loop {
        tokio::select! {
            Some(caller) = callers.recv() => {
                sent += 1;
                waiting.insert(sent, caller);
                queries.write_u64(sent).await?;
            }
            Some(query) = answered.recv() => drop(waiting.remove(&query).map(|caller| caller.send(()))),
            else => return Ok(()),
        }
    }
}
