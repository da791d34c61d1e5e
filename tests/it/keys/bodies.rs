use std::convert::Infallible;
use std::fmt::Debug;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use axum::body::Body;
use axum::extract::FromRequest;
use bytes::Bytes;
use floodwall::core::{BoxError, Reason, Selector, Unready};
use floodwall::http::__private::{body_from_bytes, meter_body};
use floodwall::http::{BodyReader, BodyReaderConfig, json};
use floodwall_tests::open_body;
use http::{HeaderMap, StatusCode};
use http_body::Body as _;
use http_body_util::combinators::{BoxBody, UnsyncBoxBody};
use http_body_util::{BodyExt, Empty, Full, Limited};

use super::support::{Log, post, prepare, selected};

const JSON: &str = r#"{"user":"ada"}"#;

async fn reads_and_puts_back<B: http_body::Body<Error: Debug> + 'static>() {
    let mut request = post(body_from_bytes::<B>(JSON.into()).unwrap());
    json("/user")
        .prepare(floodwall::http::Head::of_mut(&mut request))
        .unwrap();
    assert_eq!(
        selected(&json("/user"), floodwall::http::Head::of(&request)).unwrap(),
        "ada"
    );
    assert_eq!(request.body().size_hint().exact(), Some(JSON.len() as u64));
    assert_eq!(request.collect().await.unwrap().to_bytes(), JSON);
}

#[test]
fn every_listed_type_is_read_from_memory_with_no_runtime() {
    let all = async {
        reads_and_puts_back::<Body>().await;
        reads_and_puts_back::<tonic::body::Body>().await;
        reads_and_puts_back::<reqwest::Body>().await;
        reads_and_puts_back::<String>().await;
        reads_and_puts_back::<Full<Bytes>>().await;
        reads_and_puts_back::<BoxBody<Bytes, BoxError>>().await;
        reads_and_puts_back::<BoxBody<Bytes, Infallible>>().await;
        reads_and_puts_back::<BoxBody<Bytes, hyper::Error>>().await;
        reads_and_puts_back::<UnsyncBoxBody<Bytes, io::Error>>().await;
        reads_and_puts_back::<UnsyncBoxBody<Bytes, tonic::Status>>().await;
    };
    tokio_test::assert_ready!(tokio_test::task::spawn(all).poll());
}

#[test]
fn a_body_is_built_only_if_the_type_can_hold_the_bytes() {
    assert!(body_from_bytes::<String>(vec![0xff].into()).is_none());
    assert!(body_from_bytes::<Empty<Bytes>>("x".into()).is_none());
    assert!(body_from_bytes::<Empty<Bytes>>(Bytes::new()).is_some());
    assert!(body_from_bytes::<hyper::body::Incoming>(Bytes::new()).is_none());
}

#[test]
fn reqwest_can_still_send_a_body_again() {
    let mut request = post(reqwest::Body::from(JSON));
    json("/user")
        .prepare(floodwall::http::Head::of_mut(&mut request))
        .unwrap();
    assert_eq!(request.body().as_bytes(), Some(JSON.as_bytes()));
}

#[tokio::test]
async fn a_streamed_body_keeps_its_trailers_and_its_unknown_length() {
    let (sender, body) = open_body();
    let mut request = post(body);
    sender.data(&JSON[..5]);
    let Err(Unready::Pending(pause)) =
        json("/user").prepare(floodwall::http::Head::of_mut(&mut request))
    else {
        panic!("the body has not ended");
    };
    let trailers = HeaderMap::from_iter([(http::header::ETAG, "1".parse().unwrap())]);
    sender.data(&JSON[5..]);
    sender.trailers(trailers.clone());
    pause.await;

    json("/user")
        .prepare(floodwall::http::Head::of_mut(&mut request))
        .unwrap();
    assert_eq!(
        selected(&json("/user"), floodwall::http::Head::of(&request)).unwrap(),
        "ada"
    );
    assert_eq!(request.body().size_hint().exact(), None);
    let received = request.collect().await.unwrap();
    assert_eq!(received.trailers(), Some(&trailers));
    assert_eq!(received.to_bytes(), JSON);
}

#[tokio::test]
async fn a_body_that_breaks_off_reaches_the_handler_as_it_came() {
    let (sender, body) = open_body();
    let mut request = post(body);
    sender.data("{");
    sender.fail();
    assert_eq!(
        prepare(&json("/a"), &mut request).await,
        Err(Reason::BodyBroken)
    );

    let first = request.frame().await.unwrap().unwrap();
    assert_eq!(first.into_data().unwrap(), "{");
    let error = request.frame().await.unwrap().unwrap_err();
    assert!(error.into_inner().is::<io::Error>());
}

#[tokio::test]
async fn an_outer_length_limit_is_still_recognised_by_axum() {
    let mut request = post(Body::new(Limited::new(Body::from(JSON), 4)));
    assert_eq!(
        prepare(&json("/a"), &mut request).await,
        Err(Reason::BodyBroken)
    );
    let refusal = Bytes::from_request(request, &()).await.unwrap_err();
    assert_eq!(refusal.status(), StatusCode::PAYLOAD_TOO_LARGE);
}

#[tokio::test]
async fn a_type_that_cannot_be_put_back_fails_and_logs_the_fix_once() {
    let log = Log::start();
    let user = json("/user").with_body_reader(&BodyReader::default());
    for _ in 0..3 {
        let mut request = post(Limited::new(JSON.to_owned(), 100));
        assert_eq!(
            prepare(&user, &mut request).await,
            Err(Reason::Misconfigured)
        );
        assert_eq!(request.collect().await.unwrap().to_bytes(), JSON);
    }
    assert_eq!(log.count("axum::body::Body::new"), 1);
    assert_eq!(
        prepare(&user, &mut post(Empty::<Bytes>::new())).await,
        Ok(())
    );
}

#[test]
fn a_body_that_a_layer_has_replaced_is_read_afresh() {
    fn check<B: http_body::Body + 'static>(body: fn(&'static str) -> B) {
        let mut request = post(body(JSON));
        json("/user")
            .prepare(floodwall::http::Head::of_mut(&mut request))
            .unwrap();
        *request.body_mut() = body(r#"{"user":"bob"}"#);
        json("/user")
            .prepare(floodwall::http::Head::of_mut(&mut request))
            .unwrap();
        assert_eq!(
            selected(&json("/user"), floodwall::http::Head::of(&request)).unwrap(),
            "bob"
        );
    }
    check(Body::from);
    check(String::from);
    check(Full::<Bytes>::from);
}

#[test]
fn one_pass_over_the_json_serves_every_rule() {
    let reader = BodyReader::default();
    let [a, b] = ["/a", "/b/c"].map(|pointer| json(pointer).with_body_reader(&reader));
    let request = || post(Body::from(r#"{"a":1,"b":{"c":2}}"#));
    a.clone()
        .and(b.clone())
        .prepare(floodwall::http::Head::of_mut(&mut request()))
        .unwrap();

    let mut second = request();
    a.prepare(floodwall::http::Head::of_mut(&mut second))
        .unwrap();
    assert_eq!(
        selected(&b, floodwall::http::Head::of(&second)).unwrap(),
        "2"
    );
}

#[test]
fn more_pointers_than_one_pass_takes_are_all_found() {
    let reader = BodyReader::default();
    let mut request = post(format!("{:?}", (0..100).collect::<Vec<_>>()));
    for at in 0..100 {
        let field = json(format!("/{at}")).with_body_reader(&reader);
        field
            .prepare(floodwall::http::Head::of_mut(&mut request))
            .unwrap();
        assert_eq!(
            selected(&field, floodwall::http::Head::of(&request)).unwrap(),
            at.to_string()
        );
    }
}

#[tokio::test]
async fn any_body_can_be_had_whole_up_to_a_limit_of_its_own() {
    let reader = BodyReaderConfig::new().max_body(2).build().unwrap();
    let (sender, body) = open_body();
    let mut request = post(body);
    request
        .headers_mut()
        .insert("content-encoding", "gzip".parse().unwrap());
    sender.data("\0\x01");
    sender.data("\x02\x03");
    drop(sender);

    let Err(Unready::Failed(too_large)) =
        reader.read(floodwall::http::Head::of_mut(&mut request), 3)
    else {
        panic!("four bytes are more than three");
    };
    assert_eq!(too_large.reason(), Reason::BodyTooLarge);
    assert_eq!(
        reader
            .read(floodwall::http::Head::of_mut(&mut request), 4)
            .unwrap(),
        "\0\x01\x02\x03"
    );
    assert_eq!(
        request.collect().await.unwrap().to_bytes(),
        "\0\x01\x02\x03"
    );
}

#[tokio::test]
async fn a_meter_is_told_each_byte_once_as_it_passes() {
    let (sender, body) = open_body();
    let mut request = post(body);
    sender.data("abc");
    json("/a")
        .prepare(floodwall::http::Head::of_mut(&mut request))
        .unwrap();

    let bytes = Arc::new(AtomicU64::new(0));
    let counted = bytes.clone();
    meter_body(floodwall::http::Head::of_mut(&mut request), move |more| {
        _ = counted.fetch_add(more, SeqCst)
    })
    .unwrap();
    assert_eq!(bytes.load(SeqCst), 0);
    sender.data("de");
    drop(sender);
    assert_eq!(request.collect().await.unwrap().to_bytes(), "abcde");
    assert_eq!(bytes.load(SeqCst), 5);
}
