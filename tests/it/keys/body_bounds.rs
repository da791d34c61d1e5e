use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use floodwall::core::{ManualClock, NoKey, Reason};
use floodwall::http::{BodyReader, BodyReaderConfig, Field, form, json};
use floodwall_tests::open_body;
use futures_util::stream;
use http_body_util::BodyExt;
use tokio_test::{assert_pending, assert_ready_eq, task};

use super::support::{post, prepare, selected};

/// A JSON field whose reader takes 100 bytes of a body and 150 in all, for 10 seconds.
fn bounded() -> (Field, BodyReader, ManualClock) {
    let clock = ManualClock::new();
    let config = BodyReaderConfig::new().max_body(100).body_memory(150);
    let reader = config.build_with_clock(&clock).unwrap();
    (json("/a").with_body_reader(&reader), reader, clock)
}

fn padded(len: usize) -> String {
    format!("{:>len$}", r#"{"a":1}"#)
}

#[tokio::test]
async fn padding_past_the_limit_is_refused_and_the_body_stays_whole() {
    let (field, ..) = bounded();
    let mut fits = post(Body::from(padded(100)));
    assert_eq!(prepare(&field, &mut fits).await, Ok(()));
    assert_eq!(
        selected(&field, floodwall::http::Head::of(&fits)).unwrap(),
        "1"
    );
    drop(fits);

    let pieces = padded(500).into_bytes().into_iter();
    let pieces = stream::iter(pieces.map(|byte| Ok::<_, Infallible>(vec![byte])));
    for body in [Body::from(padded(500)), Body::from_stream(pieces)] {
        let mut request = post(body);
        assert_eq!(
            prepare(&field, &mut request).await,
            Err(Reason::BodyTooLarge)
        );
        assert_eq!(request.collect().await.unwrap().to_bytes(), padded(500));
    }
    assert_eq!(
        prepare(&field, &mut post(padded(101))).await,
        Err(Reason::BodyTooLarge)
    );
}

#[tokio::test]
async fn a_slow_body_times_out_once_for_all_rules_and_can_still_arrive() {
    let (field, _, clock) = bounded();
    let (sender, body) = open_body();
    let mut request = post(body);
    let mut waiting = task::spawn(prepare(&field, &mut request));
    for _ in 0..10 {
        sender.data(" ");
        assert_pending!(waiting.poll());
        clock.advance(Duration::from_secs(1));
    }
    assert!(waiting.is_woken());
    assert_ready_eq!(waiting.poll(), Err(Reason::BodyTimeout));
    drop(waiting);
    assert_ready_eq!(
        task::spawn(prepare(&field, &mut request)).poll(),
        Err(Reason::BodyTimeout)
    );

    sender.data("{}");
    drop(sender);
    assert_eq!(request.collect().await.unwrap().to_bytes(), "          {}");
}

#[test]
fn endless_empty_pieces_neither_keep_the_thread_nor_outlast_the_timeout() {
    let (field, _, clock) = bounded();
    let pieces = stream::repeat(Ok::<_, Infallible>(Bytes::new()));
    let mut request = post(Body::from_stream(pieces));
    let mut waiting = task::spawn(prepare(&field, &mut request));
    assert_pending!(waiting.poll());
    clock.advance(Duration::from_secs(10));
    assert_ready_eq!(waiting.poll(), Err(Reason::BodyTimeout));
}

#[tokio::test]
async fn memory_is_shared_and_comes_back_when_a_body_is_taken_or_dropped() {
    let (field, reader, _) = bounded();
    let [mut first, mut second, mut third] = [(); 3].map(|()| post(Body::from(padded(100))));
    assert_eq!(prepare(&field, &mut first).await, Ok(()));
    assert_eq!(prepare(&field, &mut second).await, Err(Reason::Overloaded));
    assert_eq!(second.collect().await.unwrap().to_bytes(), padded(100));
    assert_eq!(reader.memory_used(), 100);

    first.frame().await.unwrap().unwrap();
    assert_eq!(prepare(&field, &mut third).await, Ok(()));
    drop(third);
    assert_eq!(reader.memory_used(), 0);
}

#[tokio::test]
async fn giving_up_in_mid_read_frees_the_memory_and_the_stream() {
    let (field, reader, _) = bounded();
    let (sender, body) = open_body();
    sender.data("{");
    let mut request = post(body);
    assert_pending!(task::spawn(prepare(&field, &mut request)).poll());
    assert_eq!(reader.memory_used(), 1);

    let (_parts, body) = request.into_parts();
    drop(body);
    assert_eq!(reader.memory_used(), 0);
    assert_ready_eq!(task::spawn(sender.closed()).poll(), ());
}

#[tokio::test]
async fn a_compressed_body_is_refused() {
    for (coding, verdict) in [
        ("gzip", Err(Reason::BodyCompressed)),
        ("identity, BR", Err(Reason::BodyCompressed)),
        ("Identity", Ok(())),
    ] {
        for field in [json("/a"), form("a")] {
            let mut request = post(Body::from("\x1f"));
            request
                .headers_mut()
                .insert("content-encoding", coding.parse().unwrap());
            assert_eq!(prepare(&field, &mut request).await, verdict);
        }
    }
}

#[test]
fn uploads_and_streams_pass_without_being_read_to_the_end() {
    let (json, reader, _) = bounded();
    let form = form("a").with_body_reader(&reader);
    for (field, start) in [
        (&json, "--boundary\r\n"),
        (&json, "{\"a\":1}\n{"),
        (&json, "[INFO] a log"),
        (&json, "\0\0\0\0\x05"),
        (
            &form,
            "--boundary\r\nContent-Disposition: form-data; name=a",
        ),
        (&form, "\0\0\0\0\x05"),
    ] {
        let (sender, body) = open_body();
        sender.data(format!("{start:<500}"));
        let mut request = post(body);
        assert_ready_eq!(task::spawn(prepare(field, &mut request)).poll(), Ok(()));
        assert_eq!(
            selected(field, floodwall::http::Head::of(&request)),
            Err(NoKey::Absent)
        );
    }
}

#[tokio::test]
async fn new_bounds_apply_at_once_and_bad_ones_change_nothing() {
    let (field, reader, _) = bounded();
    let error = reader
        .reconfigure(reader.config().max_body(151))
        .unwrap_err();
    assert_eq!(error.setting(), "body_memory");
    assert_eq!(
        prepare(&field, &mut post(padded(120))).await,
        Err(Reason::BodyTooLarge)
    );
    reader.reconfigure(reader.config().max_body(120)).unwrap();
    assert_eq!(prepare(&field, &mut post(padded(120))).await, Ok(()));
}
