//! The journal's first format is read for good. `journal-v1.db` must never be made anew.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use axum::extract::Request;
use floodwall::degrade::{DegradeConfig, Journal, Replayed, Selection, Tier, Writes};
use floodwall::http::{Attrs, header, path};
use floodwall_tests::text;

use super::rig::{Headers, Rig, SECOND, eventually, request};

const STORED: &[u8] = include_bytes!("journal-v1.db");
const ADA: Headers<'_> = &[("attr:plan", "gold"), ("attr:user", "adä")];
const CART: Headers<'_> = &[("x-cart", "7")];

fn open(file: &Path) -> Rig {
    let deferring = |name| Tier::new(name, 3).writes(Writes::Defer);
    let carts = deferring("carts").when(path().matches("/cart").unwrap());
    let config = DegradeConfig::new()
        .tier(carts.order_by(header("x-cart")))
        .tier(deferring("reviews"));
    Rig::with(config.journal(file))
}

fn from_peer(peer: &str, body: &str) -> Request {
    let mut request = request("DELETE", "http://shop.test/reviews/1", &[], body);
    (request.extensions_mut()).insert(peer.parse::<SocketAddr>().unwrap());
    request
}

#[test]
fn a_new_file_carries_its_version_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("j");
    let _open = open(&file);
    for (file, version) in [(&fs::read(&file).unwrap()[..], 2u32), (STORED, 1)] {
        assert_eq!(file[60..64], version.to_be_bytes());
        assert_eq!(&file[68..72], b"FLWJ");
    }
}

#[tokio::test]
async fn a_stored_file_is_listed_and_run_and_its_callers_keep_their_order() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("j");
    fs::write(&file, STORED).unwrap();
    let rig = open(&file);
    rig.clock.advance(SECOND * 3000);
    let journal = rig.degrade.journal().unwrap();
    let entries = journal.list(Selection::All, 0, 9).await.unwrap();
    assert_eq!((entries.len(), journal.stats().waiting), (5, 4));
    let (aside, first) = (&entries[0], &entries[1]);
    assert_eq!((aside.set_aside, aside.attempts), (true, 1));
    assert_eq!(aside.problem.as_deref(), Some("status 422"));
    assert_eq!(first.tier, "reviews");
    assert_eq!(first.accepted_at, UNIX_EPOCH + SECOND * 2000);

    let drainer = rig.degrade.run_deferred(rig.app.clone());
    for (write, status) in [
        (request("POST", "/reviews", ADA, "new review"), 202),
        (request("POST", "/cart", CART, "new cart"), 202),
        (from_peer("192.0.2.1:2", "new"), 202),
        (from_peer("[2001:db8::1]:2", "new"), 202),
        (from_peer("192.0.2.9:2", "new"), 200),
    ] {
        assert_eq!(rig.send(write).await.status, status);
    }

    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    rig.handle(move |request| {
        let (log, (head, body)) = (log.clone(), request.into_parts());
        async move {
            let body = text(http::Response::new(body)).await;
            log.lock().unwrap().push((head, body));
        }
    });
    tokio::spawn(drainer);
    eventually(|| {
        rig.clock.advance(SECOND / 10);
        journal.stats().completed == 8
    })
    .await;
    assert_eq!(journal.stats().set_aside, 1);

    let seen = seen.lock().unwrap();
    let place = |wanted| seen.iter().position(|(_, body)| body == wanted).unwrap();
    assert!(place("lovely") < place("new review") && place("tea") < place("new cart"));
    let run = |wanted| &seen.iter().find(|(_, body)| body == wanted).unwrap().0;
    let review = run("lovely");
    assert_eq!(review.uri, "/reviews?item=7");
    assert!(review.headers.get_all("x-mood").iter().eq(["glad", "calm"]));
    assert_eq!(review.headers["idempotency-key"], format!("{:?}", first.id));
    assert_eq!(review.extensions.get::<Replayed>().unwrap().id(), first.id);
    let attrs = Attrs::new().with("plan", "gold").with("user", "adä");
    assert_eq!(review.extensions.get(), Some(&attrs));
    assert_eq!(run("tea").headers["idempotency-key"], "hers");
    assert_eq!(run("v6").method, "DELETE");
    assert_eq!(run("v6").uri, "http://shop.test/reviews/1");
}

#[test]
fn a_file_with_a_changed_byte_in_a_write_is_refused_and_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("j");
    for text in ["lovely", "?item=7", "x-mood"] {
        let mut damaged = STORED.to_vec();
        let mut places = STORED.windows(text.len());
        damaged[places.rposition(|place| place == text.as_bytes()).unwrap()] = 0xff;
        fs::write(&file, &damaged).unwrap();
        let error = Journal::open(&file).unwrap_err().to_string();
        assert!(
            error.contains("does not match its checksum"),
            "{text}: {error}"
        );
        assert!(fs::read(&file).unwrap() == damaged);
    }
}

#[tokio::test]
async fn a_service_upgrades_the_file_and_an_operator_who_looks_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("j");
    fs::write(&file, STORED).unwrap();
    let look = async || {
        let entries = Journal::open(&file)
            .unwrap()
            .list(Selection::All, 0, 9)
            .await;
        (entries.unwrap(), fs::read(&file).unwrap()[63])
    };
    let (entries, version) = look().await;
    assert_eq!((entries.len(), version), (5, 1));
    drop(open(&file));
    assert_eq!(look().await, (entries, 2));
}
