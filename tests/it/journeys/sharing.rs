//! Which reads are identical, and which answers they may share.

use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use floodwall_tests::{open_body, text};
use http::{Method, StatusCode};

use super::reads::{Reads, SECOND, page, page_with, settle, texts};

#[tokio::test(start_paused = true)]
async fn callers_share_only_what_they_would_share_in_the_cache() {
    for (settings, header, calls) in [
        ("", "authorization", 6),
        ("", "cookie", 6),
        ("", "x-forwarded-user", 2),
        ("", "x-trace", 1),
        ("cache_by = 'header:authorization'", "authorization", 2),
        ("cache_by = 'method'", "authorization", 2),
        ("public = true", "authorization", 1),
        ("public = true", "range", 2),
        ("public = true", "if-none-match", 2),
        ("public = true", "upgrade", 6),
    ] {
        for app in Reads::on_every_layer(settings) {
            let _ann = app.start(3, || page_with(&[(header, "ann")])).await;
            let _bob = app.start(3, || page_with(&[(header, "bob")])).await;
            assert_eq!(app.calls(), calls, "{settings} {header}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn writes_are_never_shared_and_a_later_read_sees_them() {
    let with = |method: Method| {
        move || {
            let mut request = page();
            *request.method_mut() = method.clone();
            request
        }
    };
    for app in Reads::on_every_layer("") {
        let _writes = app.start(2, with(Method::POST)).await;
        let before = app.start(2, page).await;
        let _heads = app.start(2, with(Method::HEAD)).await;
        assert_eq!(app.calls(), 2 + 1 + 1);
        app.answer("written").await;
        let after = app.start(2, page).await;
        for answer in ["written", "old", "", "new"] {
            app.answer(answer).await;
        }
        assert_eq!(
            [texts(before).await, texts(after).await],
            [["old"; 2], ["new"; 2]]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_cannot_be_shared_releases_everyone_and_is_remembered_for_a_while() {
    let answers: [fn() -> Response; 7] = [
        || [("set-cookie", "a=1")].into_response(),
        || [("cache-control", "max-age=5, private")].into_response(),
        || [("cache-control", "no-cache")].into_response(),
        || [("vary", "*")].into_response(),
        || [("content-type", "text/event-stream")].into_response(),
        || "x".repeat(101).into_response(),
        || StatusCode::FOUND.into_response(),
    ];
    for answer in answers {
        for app in Reads::on_every_layer("[degrade]\nmax_entry = 100") {
            let _reads = app.start(10, page).await;
            app.answer(answer()).await;
            assert_eq!(app.calls(), 9);
            let _more = app.start(10, page).await;
            assert_eq!(app.calls(), 19);
            app.advance(10 * SECOND).await;
            let _later = app.start(10, page).await;
            assert_eq!(app.calls(), 20);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_streams_or_grows_too_long_releases_everyone_and_reaches_its_own_caller_whole()
{
    for (start, wait) in [("x".repeat(101), Duration::ZERO), ("x".into(), SECOND / 4)] {
        for app in Reads::on_every_layer("[degrade]\nmax_entry = 100") {
            let mut reads = app.start(10, page).await;
            let (sender, body) = open_body();
            sender.data(start.clone());
            app.answer(body).await;
            app.advance(wait).await;
            assert_eq!(app.calls(), 9);
            let leader = reads.remove(0).await.unwrap();
            sender.data(" and more");
            drop(sender);
            assert_eq!(text(leader).await, format!("{start} and more"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_varies_goes_to_its_own_variant_and_later_reads_are_grouped_by_that() {
    let speaking = |language| move || page_with(&[("accept-language", language)]);
    for app in Reads::on_every_layer("") {
        let english = app.start(3, speaking("en")).await;
        let _french = app.start(3, speaking("fr")).await;
        app.answer(([("vary", "accept-language")], "hello")).await;
        assert_eq!(
            (texts(english).await, app.calls()),
            (vec!["hello".into(); 3], 3)
        );

        let _later = (
            app.start(3, speaking("en")).await,
            app.start(3, speaking("fr")).await,
        );
        assert_eq!(app.calls(), 3 + 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_never_reads_its_body_holds_up_nobody() {
    for app in Reads::on_every_layer("") {
        let mut reads = app.start(3, page).await;
        let (sender, body) = open_body();
        app.answer(body).await;
        for part in ["in ", "parts"] {
            sender.data(part);
            settle().await;
        }
        drop(sender);
        settle().await;
        assert_eq!(texts(reads.split_off(1)).await, ["in parts"; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_with_no_follower_is_not_held_back() {
    for app in Reads::on_every_layer("") {
        let reads = app.start(1, page).await;
        let (_sender, body): (_, Body) = open_body();
        app.answer(body).await;
        assert!(reads[0].is_finished());
    }
}

#[tokio::test(start_paused = true)]
async fn a_follower_gets_a_fresh_answer_without_what_is_the_leaders_own() {
    let headers = [
        ("cache-control", "s-maxage=60"),
        ("x-csrf-token", "a"),
        ("x-ratelimit-remaining", "1"),
    ];
    for app in Reads::on_every_layer("") {
        let mut reads = app.start(2, page).await;
        app.answer((StatusCode::NOT_FOUND, headers, Body::empty()))
            .await;
        let follower = reads.remove(1).await.unwrap();
        let lines = follower.headers().iter();
        let lines: Vec<_> = lines
            .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
            .collect();
        assert_eq!(follower.status(), 404);
        assert_eq!(
            lines,
            [
                headers[0],
                ("cache-status", "floodwall; fwd=miss; collapsed")
            ]
        );
        assert_eq!(reads.remove(0).await.unwrap().headers().len(), 3);
    }
}
