//! An open-loop crowd of callers, many of whom behave badly.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use fastrand::Rng;
use floodwall::degrade::DEGRADED_HEADER;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::app::CAPACITY;

/// Deferred writes run only when there is room, so the last 3 seconds of every 30 are calm.
const WAVE: (u64, u64) = (27, 30);
const PATIENCE: Duration = Duration::from_secs(3);

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ending {
    Answered,
    Substitute,
    Deferred,
    /// A refusal, a failure or a broken connection.
    Unserved,
    /// The caller hung up.
    Abandoned,
    /// The answer was another caller's.
    Misdelivered,
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) endings: BTreeMap<Ending, u64>,
    /// The numbers of the writes that were acknowledged as deferred.
    pub(crate) deferred: Vec<u64>,
}

/// One request, and who sends it.
struct Call {
    server: SocketAddr,
    http: Client<HttpConnector, Full<Bytes>>,
    grpc: HealthClient<Channel>,
    number: u64,
    caller: HeaderMap,
    /// What the call is about: one of a few things, or one that was never seen before.
    subject: u64,
}

pub(crate) async fn offer(server: SocketAddr, length: Duration) -> Result<Tally> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let http = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_max_idle_per_host(16)
        .build(connector);
    let grpc = HealthClient::new(Endpoint::new(format!("http://{server}"))?.connect_lazy());

    let (mut rng, mut calls, mut tally) = (Rng::with_seed(1), JoinSet::new(), Tally::default());
    let (start, mut at) = (Instant::now(), Duration::ZERO);
    for number in 1000.. {
        let is_rush = at.as_secs() % WAVE.1 < WAVE.0;
        let rate = CAPACITY * if is_rush { 3.0 } else { 0.3 };
        at += Duration::from_secs_f64(-(1.0 - rng.f64()).ln() / rate);
        if at >= length {
            break;
        }
        sleep_until(start + at).await;
        // If this machine stalls the callers, they must not make up for it in one burst.
        at = at.max(start.elapsed().saturating_sub(Duration::from_millis(100)));

        let mut known_or_new = || if rng.bool() { rng.u64(..100) } else { number };
        let call = Call {
            server,
            http: http.clone(),
            grpc: grpc.clone(),
            number,
            caller: caller(known_or_new(), number)?,
            subject: known_or_new(),
        };
        let patience = match rng.u8(..10) {
            0 => Duration::from_millis(rng.u64(..150)),
            _ => PATIENCE,
        };
        let kind = rng.u8(..100);
        calls.spawn(async move {
            let ending = match timeout(patience, call.make(kind)).await {
                Ok(ending) => ending.unwrap_or(Ending::Unserved),
                Err(_) => Ending::Abandoned,
            };
            (number, ending)
        });
        while let Some(ended) = calls.try_join_next() {
            tally.add(ended?);
        }
    }
    (calls.join_all().await.into_iter()).for_each(|ended| tally.add(ended));
    Ok(tally)
}

/// Every call comes from a new address.
fn caller(user: u64, number: u64) -> Result<HeaderMap> {
    let address = Ipv4Addr::from_bits(0x0a00_0000 | (number as u32 & 0x00ff_ffff));
    let plan = if user.is_multiple_of(10) {
        "gold"
    } else {
        "free"
    };
    let mut headers = HeaderMap::new();
    headers.insert("user", user.into());
    headers.insert("plan", HeaderValue::from_static(plan));
    headers.insert("x-forwarded-for", address.to_string().try_into()?);
    Ok(headers)
}

impl Tally {
    fn add(&mut self, (number, ending): (u64, Ending)) {
        *self.endings.entry(ending).or_default() += 1;
        self.deferred
            .extend((ending == Ending::Deferred).then_some(number));
    }
}

impl Call {
    /// `kind` is a percentile.
    async fn make(mut self, kind: u8) -> Result<Ending> {
        match kind {
            ..35 => Ok(self
                .fetch(&format!("/items/{}", self.subject), None)
                .await?
                .0),
            35..50 => match self.fetch("/account", None).await? {
                (Ending::Unserved, _) => Ok(Ending::Unserved),
                (ending, name) if name == self.caller["user"].as_bytes() => Ok(ending),
                _ => Ok(Ending::Misdelivered),
            },
            50..55 => Ok(self.fetch("/flaky", None).await?.0),
            55..63 => {
                let review = json!({ "number": self.number, "product": self.subject });
                Ok(self.fetch("/reviews", Some(review.to_string())).await?.0)
            }
            63..65 => self.read_slowly().await,
            65..67 => self.send_half_a_body().await,
            67..87 => self.check(self.subject).await,
            87..92 => {
                self.caller.insert("x-write", 1.into());
                self.check(self.number).await
            }
            92.. => self.watch().await,
        }
    }

    async fn fetch(&self, path: &str, json: Option<String>) -> Result<(Ending, Bytes)> {
        let mut request = Request::builder().uri(format!("http://{}{path}", self.server));
        if json.is_some() {
            request = request
                .method("POST")
                .header(CONTENT_TYPE, "application/json");
        }
        let mut request = request.body(Full::from(json.unwrap_or_default()))?;
        request.headers_mut().extend(self.caller.clone());
        let (head, body) = self.http.request(request).await?.into_parts();
        let ending = match head.status {
            StatusCode::OK | StatusCode::ACCEPTED => served(&head.headers),
            _ => Ending::Unserved,
        };
        Ok((ending, body.collect().await?.to_bytes()))
    }

    /// Sips from a download that has no end, until the caller's patience is over.
    async fn read_slowly(&self) -> Result<Ending> {
        let mut socket = self
            .open("GET /download", "connection: close\r\n\r\n")
            .await?;
        while socket.read(&mut [0; 1024]).await? > 0 {
            sleep(Duration::from_millis(100)).await;
        }
        Ok(Ending::Unserved)
    }

    async fn send_half_a_body(&self) -> Result<Ending> {
        let rest = "content-length: 99\r\n\r\n{\"product\":";
        let mut socket = self.open("POST /reviews", rest).await?;
        socket.read_u8().await?;
        Ok(Ending::Unserved)
    }

    async fn open(&self, target: &str, rest: &str) -> Result<TcpStream> {
        let mut text = format!("{target} HTTP/1.1\r\nhost: soak\r\n");
        for (name, value) in &self.caller {
            text += &format!("{name}: {}\r\n", value.to_str()?);
        }
        let socket = TcpSocket::new_v4()?;
        socket.set_recv_buffer_size(4096)?;
        let mut socket = socket.connect(self.server).await?;
        socket.write_all((text + rest).as_bytes()).await?;
        Ok(socket)
    }

    async fn check(&mut self, subject: u64) -> Result<Ending> {
        let request = self.message(subject);
        let response = self.grpc.check(request).await?;
        Ok(served(response.metadata().as_ref()))
    }

    async fn watch(&mut self) -> Result<Ending> {
        let request = self.message(self.subject);
        let response = self.grpc.watch(request).await?;
        let (metadata, mut updates, _) = response.into_parts();
        while updates.message().await?.is_some() {
            if self.number.is_multiple_of(4) {
                return Ok(Ending::Abandoned);
            }
            sleep(Duration::from_millis(300)).await;
        }
        Ok(served(metadata.as_ref()))
    }

    fn message(&self, subject: u64) -> tonic::Request<HealthCheckRequest> {
        let service = subject.to_string();
        let mut request = tonic::Request::new(HealthCheckRequest { service });
        *request.metadata_mut() = MetadataMap::from_headers(self.caller.clone());
        request.set_timeout(PATIENCE);
        request
    }
}

fn served(headers: &HeaderMap) -> Ending {
    match headers.get(DEGRADED_HEADER) {
        Some(source) if source == "deferred" => Ending::Deferred,
        Some(_) => Ending::Substitute,
        None => Ending::Answered,
    }
}
