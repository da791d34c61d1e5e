//! The plain layers charge each copy of a key.

use std::time::Duration;

use floodwall::concurrency::ConcurrencyLimitConfig;
use floodwall::core::{Call, Decision, Gate, Reason, Side};
use floodwall::http::{Head, cookie, method};
use floodwall::rate::RateLimit;
use tokio_test::{assert_pending, assert_ready_ok, task};

use super::support::with_headers;

fn ask(gate: &impl Gate<Head>, cookies: &str) -> Decision {
    let mut request = with_headers(&[("cookie", cookies)]);
    gate.admit(Head::of_mut(&mut request), Call::new(Side::Server))
}

fn refusal(gate: &impl Gate<Head>, cookies: &str) -> Option<Reason> {
    match ask(gate, cookies) {
        Decision::Reject(rejection) => Some(rejection.reason()),
        _ => None,
    }
}

const NINE: &str = "id=1; id=2; id=3; id=4; id=5; id=6; id=7; id=8; id=9";

#[test]
fn browsers_with_two_cookies_of_one_name_keep_their_own_budgets() {
    let limit = RateLimit::new("1/h".parse().unwrap()).per(cookie("id").and(method()));
    let sent = ["id=a; id=b", "id=c; id=d", "id=b", "id=e; id=a", "id=e"];
    let refused = sent.map(|cookies| refusal(&limit, cookies).is_some());
    assert_eq!(refused, [false, false, true, true, false]);
    assert_eq!(refusal(&limit, NINE), Some(Reason::MissingKey));
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_for_a_slot_under_each_copy() {
    let config = ConcurrencyLimitConfig::new(1).max_wait(Duration::from_secs(9));
    let limit = config.build().unwrap().per(cookie("id"));
    let [a, b] = ["id=a", "id=b"].map(|cookies| ask(&limit, cookies));
    assert!(matches!(ask(&limit, "id=c; id=d"), Decision::Admit(_)));
    let mut both = task::spawn(ask(&limit, "id=b; id=a").in_turn());
    for earlier in [a, b] {
        assert_pending!(both.poll());
        drop(earlier);
    }
    let both = assert_ready_ok!(both.poll());
    let is_free = || ["id=a", "id=b"].map(|it| matches!(ask(&limit, it), Decision::Admit(_)));
    assert_eq!(is_free(), [false; 2]);
    drop(both);
    assert_eq!(is_free(), [true; 2]);
    assert_eq!(refusal(&limit, NINE), Some(Reason::MissingKey));
}
