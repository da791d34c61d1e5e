//! What a 304 does to the stored copy.

use super::rig::{Headers, Rig, SECOND, cached};

const TAG: (&str, &str) = ("etag", "\"1\"");
const DATE: &str = "Sun, 06 Nov 1994 08:49:37 GMT";

/// A rig that stored a page 8 s ago, and may serve it for 2 s more.
async fn stored(headers: Headers<'_>) -> Rig {
    let rig = Rig::new(cached().max_stale(10 * SECOND));
    rig.answer(200, headers, "page");
    rig.get("/", &[]).await;
    rig.clock.advance(8 * SECOND);
    rig
}

#[tokio::test]
async fn a_page_that_is_only_polled_has_a_copy_when_the_outage_comes() {
    let rig = stored(&[TAG, ("x-build", "1"), ("x-kept", "1")]).await;
    rig.answer(304, &[TAG, ("x-build", "2")], "");
    for _ in 0..10 {
        assert_eq!(rig.get("/", &[("if-none-match", TAG.1)]).await.status, 304);
        rig.clock.advance(5 * SECOND);
    }
    rig.fail();
    let copy = rig.get("/", &[("if-none-match", TAG.1)]).await;
    assert_eq!((copy.status, &*copy.body), (200, "page"));
    let headers = ["age", "x-build", "x-kept"].map(|name| &copy.headers[name]);
    assert_eq!(headers, ["5", "2", "1"]);
}

#[tokio::test]
async fn only_a_304_about_the_stored_copy_renews_it() {
    let (modified, since) = (("last-modified", DATE), ("if-modified-since", DATE));
    let later = ("if-modified-since", "Mon, 07 Nov 1994 08:49:37 GMT");
    let cases: [(Headers, Headers, Headers, u16); 10] = [
        (&[TAG], &[], &[("etag", "W/\"1\"")], 200),
        (&[TAG], &[("if-none-match", TAG.1)], &[], 200),
        (&[modified], &[since], &[], 200),
        (&[modified], &[later], &[modified], 200),
        (&[modified], &[later], &[], 500),
        (&[TAG, modified], &[since], &[("etag", "\"2\"")], 500),
        (&[], &[("if-none-match", TAG.1)], &[TAG], 500),
        (&[], &[], &[], 500),
        (&[TAG], &[], &[TAG, ("vary", "accept-language")], 500),
        (&[TAG], &[], &[TAG, ("set-cookie", "id=1")], 500),
    ];
    for (page, request, not_modified, expected) in cases {
        let rig = stored(page).await;
        rig.answer(304, not_modified, "");
        rig.get("/", request).await;
        rig.clock.advance(8 * SECOND);
        rig.fail();
        let status = rig.get("/", &[]).await.status;
        assert_eq!(status, expected, "{page:?} {request:?} {not_modified:?}");
    }
}

#[tokio::test]
async fn a_304_that_forbids_reuse_removes_the_copy() {
    let rig = stored(&[TAG]).await;
    rig.answer(304, &[TAG, ("cache-control", "private")], "");
    rig.get("/", &[("if-none-match", TAG.1)]).await;
    rig.fail();
    assert_eq!(rig.get("/", &[]).await.status, 500);
}
