use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use floodwall::core::{Key, NoKey, Reason, Selector, Unready};
use floodwall::http::Head;
use http::Request;
use http::request::Builder;
use tracing::subscriber::DefaultGuard;

/// A GET request with these header lines.
pub(super) fn with_headers(lines: &[(&str, &str)]) -> Request<String> {
    let add = |request: Builder, line: &(&str, &str)| request.header(line.0, line.1);
    let request = lines.iter().fold(Request::get("/"), add);
    request.body(String::new()).unwrap()
}

/// The same, from `peer`.
pub(super) fn from_peer(peer: &str, lines: &[(&str, &str)]) -> Request<String> {
    let mut request = with_headers(lines);
    let peer = SocketAddr::new(peer.parse::<IpAddr>().unwrap(), 4000);
    request.extensions_mut().insert(peer);
    request
}

pub(super) fn at(uri: &str) -> Request<String> {
    Request::get(uri).body(String::new()).unwrap()
}

pub(super) fn post<B>(body: B) -> Request<B> {
    Request::post("/").body(body).unwrap()
}

/// The key, as text, of a request that needs no waiting.
pub(super) fn key(
    selector: &impl Selector<Head>,
    mut request: Request<impl http_body::Body + 'static>,
) -> Result<String, NoKey> {
    selector.prepare(Head::of_mut(&mut request)).unwrap();
    selected(selector, Head::of(&request))
}

pub(super) fn selected(selector: &impl Selector<Head>, head: &Head) -> Result<String, NoKey> {
    let mut key = Key::new();
    selector.select(head, &mut key).map(|()| key.to_string())
}

/// Prepares a request as a gate does.
pub(super) async fn prepare(
    selector: &impl Selector<Head>,
    request: &mut Request<impl http_body::Body + 'static>,
) -> Result<(), Reason> {
    loop {
        match selector.prepare(Head::of_mut(request)) {
            Ok(()) => return Ok(()),
            Err(Unready::Pending(pause)) => pause.await,
            Err(Unready::Failed(rejection)) => return Err(rejection.reason()),
            Err(other) => panic!("{other:?}"),
        }
    }
}

/// What this thread logs while it lasts.
pub(crate) struct Log {
    text: Text,
    _subscribed: DefaultGuard,
    _second: tracing::Dispatch,
}

impl Log {
    pub(crate) fn start() -> Self {
        // With a lone subscriber, tracing lets another thread's first use switch an event off.
        let second = tracing::Dispatch::new(tracing_subscriber::registry());
        let text = Text::default();
        let writer = text.clone();
        let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone());
        Self {
            text,
            _subscribed: tracing::subscriber::set_default(subscriber.finish()),
            _second: second,
        }
    }

    /// How many lines have `words` in them.
    pub(crate) fn count(&self, words: &str) -> usize {
        let text = self.text.0.lock().unwrap();
        let text = String::from_utf8_lossy(&text);
        text.lines().filter(|line| line.contains(words)).count()
    }
}

#[derive(Clone, Default)]
struct Text(Arc<Mutex<Vec<u8>>>);

impl io::Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
