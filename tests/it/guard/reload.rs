use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::SystemTime;

use floodwall::guard::__private::sections::Mode;
use floodwall_tests::open_body;

use super::rig::{Rig, SECOND, get, policy, post, settle};

const A: &str = "[limit.a]\nwhen.path = '/a'\nrate = '3/h'\n";
const B: &str = "[limit.b]\nwhen.path = '/b'\nrate = '3/h'\n";
const BREAKER: &str = "[breaker.c]\nwhen.path = '/c'\nconsecutive_failures = 1\n";

#[test]
fn spent_quota_and_open_circuits_outlive_a_reload() {
    let rig = Rig::new(&[A, B, BREAKER].concat());
    assert_eq!(rig.passes(5, || get("/a")), 3);
    assert_eq!(rig.status(get("/c").answered(500)), 500);
    let edited = &B.replace("3/h", "9/s");
    for rules in [
        [A, B, BREAKER],
        [BREAKER, B, A],
        [A, edited, BREAKER],
        [A, "", BREAKER],
    ] {
        rig.apply(&rules.concat());
        assert_eq!(rig.refused_by(get("/a")).unwrap(), "a");
        assert_eq!(rig.refused_by(get("/c")).unwrap(), "c");
    }
}

#[test]
fn a_ban_outlives_a_reload() {
    let rules = |rate| format!("limit.a = {{ rate = '{rate}', ban = '1min' }}");
    let rig = Rig::new(&rules("1/s"));
    assert_eq!(rig.passes(2, || get("/")), 1);
    rig.apply(&rules("100/s"));
    for (seconds, status) in [(59, 429), (1, 200)] {
        rig.time.advance(SECOND * seconds);
        assert_eq!(rig.status(get("/")), status);
    }
}

#[test]
fn a_removed_limit_keeps_its_bans_and_spending_for_ten_minutes() {
    let banning = "[limit.ban]\nwhen.path = '/b'\nrate = '1/s'\nban = '1day'\n";
    for (seconds, passes) in [(2, [0, 0]), (599, [0, 0]), (600, [3, 1])] {
        let rules = [&A.replace("3/h", "3/day"), banning].concat();
        let rig = Rig::new(&rules);
        let passed = || ["/a", "/b"].map(|path| rig.passes(5, || get(path)));
        assert_eq!(passed(), [3, 1]);
        rig.apply("");
        rig.time.advance(SECOND * seconds);
        rig.apply(BREAKER);
        assert_eq!(passed(), [5, 5]);
        rig.apply(&rules);
        assert_eq!(passed(), passes, "{seconds}");
    }
}

#[test]
fn a_removed_breaker_is_still_open_when_it_comes_back() {
    let rig = Rig::new(BREAKER);
    assert_eq!(rig.status(get("/c").answered(500)), 500);
    rig.apply("");
    rig.apply(BREAKER);
    assert_eq!(rig.refused_by(get("/c")).unwrap(), "c");
}

#[test]
fn a_new_rate_applies_to_known_keys_at_once() {
    let rules = |rate| format!("[limit.a]\nkey = 'path'\nrate = '{rate}'");
    let rig = Rig::new(&rules("100/h"));
    assert_eq!(rig.status(get("/full")), 200);
    rig.apply(&rules("2/h"));
    assert_eq!(rig.passes(10, || get("/full")), 1);

    rig.apply(&rules("1/h"));
    assert_eq!(rig.passes(2, || get("/drained")), 1);
    rig.apply(&rules("100/s"));
    rig.time.advance(SECOND);
    assert_eq!(rig.passes(200, || get("/drained")), 100);
}

#[test]
fn renaming_a_rule_resets_it_and_switching_it_off_does_not() {
    let rig = Rig::new(A);
    assert_eq!(rig.passes(5, || get("/a")), 3);
    rig.apply(&format!("{A}mode = 'off'"));
    assert_eq!(rig.passes(5, || get("/a")), 5);
    rig.apply(A);
    assert_eq!(rig.passes(5, || get("/a")), 0);
    rig.apply(&A.replace("limit.a", "limit.renamed"));
    assert_eq!(rig.passes(5, || get("/a")), 3);
}

#[test]
fn a_policy_with_one_error_changes_nothing() {
    let rig = Rig::new(&[A, B].concat());
    let before = rig.guard.policy();
    rig.time.advance(SECOND);
    let raised = A.replace("3/h", "100/s");
    for mistake in [
        "brust = 1",
        "[limit.a]",
        "[breaker.c]\nprobes = 0",
        "within = 'a'",
    ] {
        let error = rig
            .guard
            .apply_toml(&policy(&format!("{raised}{mistake}")))
            .unwrap_err();
        assert_eq!(rig.guard.last_error(), Some(error));
    }
    assert_eq!(rig.guard.policy(), before);
    assert_eq!(rig.guard.loaded_at(), SystemTime::UNIX_EPOCH);
    assert_eq!(rig.passes(5, || get("/a")), 3);

    rig.apply(&raised);
    assert_eq!(rig.guard.last_error(), None);
    assert_eq!(rig.guard.loaded_at(), SystemTime::UNIX_EPOCH + SECOND);
}

#[test]
fn the_policy_in_force_can_be_edited_and_applied() {
    let rig = Rig::new(A);
    let mut policy = Arc::unwrap_or_clone(rig.guard.policy());
    policy.limit["a"].mode = Some(Mode::Observe);
    rig.guard.apply(policy).unwrap();
    assert_eq!(rig.passes(5, || get("/a")), 5);
}

#[test]
fn a_listener_hears_each_reload_and_may_use_the_guard() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let rig = Rig::build(|builder| {
        let builder = builder.on_reload(move |guard, result| {
            log.lock()
                .unwrap()
                .push((result.is_ok(), guard.stats().limits.len()));
        });
        builder.load_toml(&policy(A)).unwrap()
    });
    rig.apply(&[A, B].concat());
    rig.guard.apply_toml("").unwrap_err();
    assert_eq!(*heard.lock().unwrap(), [(true, 2), (false, 2)]);
}

fn slots(kind: &str, size: usize) -> String {
    match kind {
        "limit" => format!("[limit.a]\nconcurrency = {size}\nmax_wait = '1h'"),
        _ => format!("[admission]\nlimit = {size}\nmax_wait = '1h'"),
    }
}

#[tokio::test]
async fn cutting_a_busy_limit_cancels_nothing_and_starts_nothing_early() {
    for kind in ["limit", "admission"] {
        let rig = Rig::new(&slots(kind, 10));
        let mut running: Vec<_> = (0..10).map(|_| rig.hold(get("/"))).collect();
        rig.apply(&slots(kind, 2));
        let mut next = rig.start(get("/"));
        while running.len() >= 2 {
            assert!(settle(&mut next).is_none(), "{kind}");
            assert_eq!(running.pop().unwrap().finish(), 200);
        }
        assert_eq!(settle(&mut next).unwrap().status(), 200);
    }
}

#[tokio::test]
async fn raising_a_busy_limit_starts_waiters_in_order() {
    for kind in ["limit", "admission"] {
        let rig = Rig::new(&slots(kind, 2));
        let mut calls: Vec<_> = (0..7).map(|_| rig.hold(get("/"))).collect();
        for size in [1, 5] {
            rig.apply(&slots(kind, size));
        }
        let woken: Vec<_> = calls[2..].iter().map(|held| held.call.is_woken()).collect();
        assert_eq!(woken, [true, true, true, false, false], "{kind}");
        calls
            .iter_mut()
            .for_each(|held| assert!(settle(&mut held.call).is_none()));
        assert_eq!(rig.served(), 5, "{kind}");
    }
}

#[tokio::test]
async fn a_busy_limit_that_is_cut_and_raised_again_has_all_its_slots_and_no_more() {
    for kind in ["limit", "admission"] {
        let rig = Rig::new(&slots(kind, 100));
        let _running: Vec<_> = (0..70).map(|_| rig.hold(get("/"))).collect();
        for size in [50, 100] {
            rig.apply(&slots(kind, size));
        }
        let _more: Vec<_> = (0..70).map(|_| rig.hold(get("/"))).collect();
        assert_eq!(rig.served(), 100, "{kind}");
    }
}

#[tokio::test]
async fn removing_a_busy_limit_starts_its_waiters() {
    for kind in ["limit", "admission"] {
        let rig = Rig::new(&slots(kind, 1));
        let _running = rig.hold(get("/"));
        let mut waiting = rig.start(get("/"));
        assert!(settle(&mut waiting).is_none());
        rig.apply("");
        assert_eq!(settle(&mut waiting).unwrap().status(), 200, "{kind}");
    }
}

#[tokio::test]
async fn requests_from_before_and_after_a_reordering_do_not_wait_for_each_others_slots() {
    let limit = |name| format!("[limit.{name}]\nconcurrency = 1\nmax_wait = 'forever'\n");
    let rig = Rig::new(&(limit("a") + &limit("b")));
    let running = rig.hold(get("/"));
    let mut before = rig.start(get("/"));
    assert!(settle(&mut before).is_none());
    rig.apply(&(limit("b") + &limit("a")));
    let mut after = rig.start(get("/"));
    assert!(settle(&mut after).is_none());
    assert_eq!(running.finish(), 200);
    assert_eq!(settle(&mut before).unwrap().status(), 200);
    assert_eq!(settle(&mut after).unwrap().status(), 200);
}

#[tokio::test]
async fn degraded_requests_stay_counted_when_their_tier_is_removed() {
    let rig = Rig::new(
        "degrade.keep = 1\ntier.a = { level = 3, reads = 'fallback', fallback.body = 'x' }",
    );
    assert_eq!(rig.passes(3, || get("/")), 3);
    rig.apply("");
    assert_eq!(rig.guard.stats().degraded, 3);
}

#[test]
fn the_apps_sign_of_strain_outlives_a_reload() {
    let rig = Rig::new("[admission]");
    rig.guard.degrade().set_strain_signal(|| true);
    rig.apply("admission.limit = 5");
    assert!(rig.guard.degrade().is_strained());
}

#[tokio::test]
async fn a_waiting_request_is_judged_by_the_policy_that_it_arrived_under() {
    let rig = Rig::new("[limit.a]\nrate = '1/s'\nmax_wait = '5s'");
    assert_eq!(rig.status(get("/")), 200);
    let mut waiting = rig.start(get("/"));
    assert!(settle(&mut waiting).is_none());
    rig.apply("admission.limit = 0\n[limit.b]\nrate = '0/s'");
    rig.time.advance(SECOND);
    assert_eq!(settle(&mut waiting).unwrap().status(), 200);

    // These requests wait for their bodies, and so meet the kept limit after it has changed.
    let parents = "limit.big.rate = '9000/h'\nlimit.small = { when.path = '/s', rate = '2/h' }";
    for (before, after) in [
        ("rate = '2/h'", "within = 'big', rate = '50%'"),
        (
            "rate = '2/h', concurrency = 9",
            "within = 'big', rate = '50%'",
        ),
        ("rate = '2/h'", "rate = '2/h', unless.method = 'POST'"),
        (
            "within = 'big', rate = '0.03%'",
            "within = 'small', rate = '50%'",
        ),
        ("rate = '16/h', cost = 'request-bytes'", "rate = '2/h'"),
        ("rate = '8/h', cost = 'json:/id'", "rate = '2/h'"),
    ] {
        let rules = |own| format!("{parents}\nlimit.a = {{ key = 'json:/id', {own} }}");
        let rig = Rig::new(&rules(before));
        let uploads = [(); 3].map(|()| {
            let (sender, body) = open_body();
            let mut call = rig.start(post("/", body));
            assert!(settle(&mut call).is_none());
            (sender, call)
        });
        rig.apply(&rules(after));
        let statuses = uploads.map(|(sender, mut call)| {
            sender.data(r#"{"id":4}"#);
            drop(sender);
            settle(&mut call).unwrap().status()
        });
        assert_eq!(statuses, [200, 200, 429], "{before} -> {after}");
    }
}

#[test]
fn a_thousand_reloads_under_load_lose_no_request_and_grant_no_extra_quota() {
    const QUOTA: usize = 500;
    let rules = |round: usize| {
        let kept = format!(
            "[limit.kept]\nwhen.path = '/a'\nrate = '{QUOTA}/{}'\n",
            ["h", "day"][round % 2]
        );
        let passing = format!("[limit.r{round}]\nrate = '1000000/s'\nconcurrency = 9\n");
        let rest = format!("[admission]\nlimit = {}\n{BREAKER}", 10 + round % 7);
        match round % 3 {
            0 => kept + &passing + &rest,
            1 => passing + &rest + &kept,
            _ => kept,
        }
    };
    let rig = Rig::new(&rules(0));
    let (reloading, sent, passed) = (
        AtomicBool::new(true),
        AtomicUsize::new(0),
        AtomicUsize::new(0),
    );
    thread::scope(|scope| {
        let callers = [(); 2].map(|()| {
            scope.spawn(|| {
                while reloading.load(Relaxed) {
                    assert_eq!(rig.status(get("/free")), 200);
                    match rig.refused_by(get("/a")) {
                        Some(rule) => assert_eq!(rule, "kept"),
                        None => _ = passed.fetch_add(1, Relaxed),
                    }
                    sent.fetch_add(1, Relaxed);
                }
            })
        });
        for round in 1..=1000 {
            // The reloads must not be over before the callers have begun.
            while sent.load(Relaxed) < round && !callers.iter().any(|caller| caller.is_finished()) {
                thread::yield_now();
            }
            rig.apply(&rules(round));
        }
        reloading.store(false, Relaxed);
    });
    assert_eq!(passed.into_inner(), QUOTA);
    assert_eq!(rig.served(), sent.into_inner() + QUOTA);
    assert_eq!(rig.guard.stats().reloads, 1000);
}

#[test]
fn reloads_from_many_threads_leave_one_whole_policy() {
    let rules = |size| {
        format!("[limit.a]\nkey = 'path'\nrate = '{size}/h'\n[limit.n{size}]\nrate = '99/s'")
    };
    let rig = Rig::new(&rules(1));
    thread::scope(|scope| {
        for size in 2..6 {
            let rig = &rig;
            scope.spawn(move || (0..50).for_each(|_| rig.apply(&rules(size))));
        }
    });
    let size = rig.passes(10, || get("/"));
    assert!(rig.guard.limit(&format!("n{size}")).is_some());
}
