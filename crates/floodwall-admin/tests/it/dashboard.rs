use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::extract::Request;
use axum::middleware::{self, Next};
use serde_json::json;
use tokio::net::TcpListener;

use crate::browser::Browser;
use crate::site::{POLICY, Site, TOKEN, VIEWER};

const HOSTILE: &str = r#"<script>window.hacked=1</script><img src=x onerror="window.hacked=1">"#;
const UP: &str = "\u{e013}";
const LIVE: &str = "$('#connection').innerText === 'Live'";

/// Serves the site on loopback, and opens its dashboard. While the flag is set, nothing is answered.
async fn open(site: &Site, token: &str) -> (Browser, Arc<AtomicBool>) {
    let is_down = Arc::new(AtomicBool::new(false));
    let flag = is_down.clone();
    let app = site
        .app
        .clone()
        .layer(middleware::from_fn(move |request: Request, next: Next| {
            let is_down = flag.load(Relaxed);
            async move {
                if is_down {
                    std::future::pending::<()>().await;
                }
                next.run(request).await
            }
        }));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!(
        "http://{}/ops/admin#token={token}",
        listener.local_addr().unwrap()
    );
    tokio::spawn(async { axum::serve(listener, app).await });
    (Browser::open(&url).await, is_down)
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn chromium_shows_traffic_and_says_when_the_server_is_lost() {
    let site = Site::new(POLICY);
    site.guard.degrade().set_level(3, false, None).unwrap();
    let (browser, is_down) = open(&site, TOKEN).await;
    let traffic = async {
        loop {
            let _ = (
                site.get("/page").await,
                site.get("/reviews").await,
                site.as_user("ann", 1).await,
            );
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let shown = async {
        for tone in ["good", "warn", "bad"] {
            browser
                .until(&format!(
                    "parseFloat($('#traffic .{tone} dd')?.innerText) > 0"
                ))
                .await;
            browser
                .until(&format!("$('#traffic .{tone} .area').getBBox().width > 0"))
                .await;
        }
        browser
            .until("/\\/s fallback/.test($('#tiers').innerText)")
            .await;
    };
    tokio::select! { () = traffic => {}, () = shown => {} }
    assert_eq!(
        browser.eval("location.pathname + location.hash").await,
        "/ops/admin/dashboard"
    );
    assert_eq!(json!(browser.errors().await), json!([]));

    is_down.store(true, Relaxed);
    browser
        .until("$('#lost').checkVisibility() && $('#lost').innerText.includes('server is lost')")
        .await;
    is_down.store(false, Relaxed);
    browser
        .until(&format!("{LIVE} && !$('#lost').checkVisibility()"))
        .await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn chromium_steers_by_keyboard_and_keeps_the_focus() {
    let site = Site::new(POLICY);
    let (browser, _) = open(&site, TOKEN).await;

    browser.press("[aria-label='Level 3']", " ").await;
    browser
        .until("$('#notices').innerText.includes('level 3 is off')")
        .await;
    assert_eq!(site.get("/reviews").await.text, "[]");
    let focused =
        browser.eval("[document.activeElement.ariaLabel, document.activeElement.ariaChecked]");
    assert_eq!(focused.await, json!(["Level 3", "false"]));
    assert_eq!(
        site.admin.status().overrides[0].expires_in,
        Some(Duration::from_secs(900))
    );

    browser.press("[aria-label='Adjust user']", "\n").await;
    browser.press("#limit-rate", "0\n").await;
    browser
        .until("$('#limit-error').innerText.includes('has no period')")
        .await;
    browser.press("#limit-rate", "/s\n").await;
    browser
        .until("$('#limits').innerText.includes('manual') && !$('dialog').open")
        .await;
    assert_eq!(site.as_user("ann", 1).await, [429]);

    browser
        .press("[aria-label='Hold open: search']", "\n")
        .await;
    browser
        .until("$('#circuits .badge').innerText === 'open'")
        .await;
    assert_eq!(site.get("/search").await.status, 503);

    browser
        .press("[aria-label='Clear all overrides']", "\n")
        .await;
    browser
        .until("$('#notices').innerText.includes('Nothing is set')")
        .await;
    assert_eq!(site.admin.status().overrides, []);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn chromium_keeps_a_hostile_key_as_text_on_a_phone_in_both_themes() {
    let site = Site::new(&format!("{POLICY}\n[breaker.user]\nkey = 'header:x-user'"));
    site.as_user(HOSTILE, 3).await;
    site.control(json!({ "action": "force-circuit", "breaker": "user", "circuit": { "text": HOSTILE }, "state": "open" })).await;
    let (browser, _) = open(&site, TOKEN).await;
    let phone = json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false });
    browser
        .post(
            "/goog/cdp/execute",
            json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": phone }),
        )
        .await;

    browser.click("#circuits summary").await;
    browser.click("#limits summary").await;
    browser.click("#limits .hot button").await;
    for place in ["#limits code", "#circuits code", "#notices", "#toast"] {
        browser
            .until(&format!("$('{place}').innerText.includes({HOSTILE:?})"))
            .await;
    }
    let harm = "[window.hacked ?? 0, document.querySelectorAll('body script, img[src=x]').length]";
    assert_eq!(browser.eval(harm).await, json!([0, 0]));
    assert_eq!(json!(browser.errors().await), json!([]));
    assert_eq!(
        browser
            .eval("document.documentElement.scrollWidth <= innerWidth")
            .await,
        true
    );

    for (keys, colour) in [("dark", "rgb(12, 17, 23)"), (UP, "rgb(242, 244, 247)")] {
        browser.press("#theme", keys).await;
        browser
            .until(&format!(
                "getComputedStyle(document.body).backgroundColor === '{colour}'"
            ))
            .await;
    }
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn chromium_shows_nothing_for_a_wrong_token_and_no_controls_to_a_viewer() {
    let site = Site::new(POLICY);
    let (browser, _) = open(&site, "not-the-right-token").await;
    browser
        .until("$('#sign-in-error').innerText === 'That token is wrong.'")
        .await;
    assert_eq!(
        browser
            .eval("/reviews|search/.test(document.body.textContent)")
            .await,
        false
    );

    browser.press("#token", &format!("{VIEWER}\n")).await;
    browser
        .until(&format!(
            "{LIVE} && $('#tiers').innerText.includes('reviews')"
        ))
        .await;
    assert_eq!(
        browser
            .eval("[$('#viewer').checkVisibility(), $('main button:enabled')]")
            .await,
        json!([true, null])
    );
}
