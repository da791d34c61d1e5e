//! Each setting of a breaker takes effect.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use floodwall::breaker::{BreakerConfig, State, Window};
use floodwall::core::Mode;

use super::rig::{Held, Rig, SECOND, get, policy};

#[test]
fn a_breaker_covers_its_requests_with_a_circuit_for_each_key() {
    let rig = Rig::new(
        "breaker.a = { when.path = '/a/{x}', unless.path = '/a/safe', key = 'query:to', ignore_case = true, consecutive_failures = 1 }",
    );
    assert_eq!(rig.status(get("/a/1?to=x").answered(500)), 500);
    let uris = ["/a/2?to=X", "/a/2?to=y", "/a/safe?to=x", "/b?to=x"];
    assert_eq!(uris.map(|uri| rig.status(get(uri))), [503, 200, 200, 200]);
    rig.guard.breaker("a").unwrap().reset();
    assert_eq!(rig.status(get("/a/1?to=x")), 200);
}

#[test]
fn only_an_enforcing_breaker_refuses() {
    for (mode, state, status) in [
        ("enforce", State::Open, 503),
        ("observe", State::Open, 200),
        ("off", State::Closed, 200),
    ] {
        let rig = Rig::new(&format!("breaker.a.mode = '{mode}'"));
        assert_eq!(rig.passes(10, || get("/").answered(500)), 0);
        assert_eq!(rig.guard.breaker("a").unwrap().state(), state, "{mode}");
        assert_eq!(rig.status(get("/")), status, "{mode}");
    }
}

#[test]
fn by_default_half_of_twenty_calls_open_it_for_five_seconds_and_three_probes_close_it() {
    let rig = Rig::new("[breaker.a]");
    for status in [200, 500].repeat(10) {
        assert_eq!(rig.status(get("/").answered(status)), status);
    }
    assert_eq!(rig.send(get("/")).headers()["retry-after"], "5");
    rig.time.advance(5 * SECOND);
    let probes = [(); 3].map(|()| rig.hold(get("/")));
    assert_eq!(rig.status(get("/")), 503);
    assert_eq!(probes.map(|probe| probe.finish()), [200; 3]);
    assert_eq!(rig.passes(9, || get("/")), 9);
}

#[test]
fn the_settings_reach_the_mechanism() {
    let rig = Rig::new(
        r#"
        [breaker.a]
        key = "host"
        max_keys = 7
        mode = "observe"
        failure_rate = "25%"
        window = 50
        min_calls = 8
        consecutive_failures = 0
        slow_call = "1s"
        slow_rate = 0.5
        hung_after = "3s"
        open_for = "4s"
        max_open_for = "6s"
        jitter = "30%"
        probes = 2
        probe_timeout = "7s"
        ramp = "8s"
        failures = [429, "transport"]

        [breaker.b]
        window = "9s"
        "#,
    );
    let expected = BreakerConfig::default()
        .name("a")
        .max_keys(7)
        .mode(Mode::Observe)
        .failure_rate(0.25)
        .window(Window::Calls(50))
        .min_calls(8)
        .consecutive_failures(0)
        .slow_call(SECOND)
        .slow_rate(0.5)
        .hung_after(SECOND * 3)
        .open_for(SECOND * 4)
        .max_open_for(SECOND * 6)
        .jitter(0.3)
        .probes(2)
        .probe_timeout(SECOND * 7)
        .ramp(SECOND * 8)
        .failures(["429", "transport"].map(|failure| failure.parse().unwrap()));
    assert_eq!(rig.guard.breaker("a").unwrap().config(), expected);
    assert_eq!(
        rig.guard.breaker("b").unwrap().config(),
        BreakerConfig::default().name("b").window(SECOND * 9)
    );
}

#[tokio::test]
async fn refusals_by_limits_and_admission_are_no_failures() {
    let rig = Rig::new(
        "limit.a = { when.path = '/a', rate = '0/s', refusal.status = 500 }\nadmission.limit = 0\nbreaker.b.consecutive_failures = 1",
    );
    assert_eq!([rig.status(get("/a")), rig.status(get("/"))], [500, 503]);
    assert_eq!(rig.guard.breaker("b").unwrap().state(), State::Closed);
}

#[test]
fn a_listener_hears_once_of_breakers_that_were_kept_or_added() {
    let heard = Arc::new(AtomicUsize::new(0));
    let (count, kept) = (heard.clone(), "breaker.a.consecutive_failures = 1\n");
    let rig = Rig::build(|builder| {
        builder
            .on_circuit_change(move |_| _ = count.fetch_add(1, Relaxed))
            .load_toml(&policy(kept))
            .unwrap()
    });
    rig.apply(&format!("{kept}breaker.b.consecutive_failures = 1"));
    rig.send(get("/").answered(500));
    assert_eq!(heard.load(Relaxed), 2);
}

#[test]
fn time_in_admissions_queue_is_not_the_apps() {
    let rig = Rig::new("breaker.a.slow_call = '5s'\nadmission = { limit = 1, max_wait = '1min' }");
    let slot = rig.guard.admission().unwrap().try_acquire().unwrap();
    let (served, dropped) = (rig.hold(get("/")), rig.hold(get("/")));
    rig.time.advance(10 * SECOND);
    drop((dropped, slot));
    assert_eq!(served.finish(), 200);

    let stats = rig.guard.breaker("a").unwrap().stats();
    assert_eq!((stats.admitted, stats.slow, stats.failed), (2, 0, 0));
}

/// So many callers wait at once for 2.3 s, and leave.
fn give_up(rig: &Rig, callers: usize) {
    let waiting: Vec<Held> = (0..callers).map(|_| rig.hold(get("/"))).collect();
    rig.time.advance(SECOND * 23 / 10);
    drop(waiting);
}

fn state(rig: &Rig) -> State {
    rig.guard.breaker("a").unwrap().state()
}

#[test]
fn ten_callers_who_leave_early_do_not_open_a_healthy_circuit() {
    for rules in ["[breaker.a]", "breaker.a.slow_call = '30s'"] {
        for at_once in [1, 10] {
            let rig = Rig::new(rules);
            rig.send(get("/"));
            (0..10 / at_once).for_each(|_| give_up(&rig, at_once));
            assert_eq!(rig.status(get("/")), 200, "{rules}, {at_once} at once");
        }
    }
}

#[test]
fn callers_cannot_open_a_circuit_that_answers_others_however_long_they_wait() {
    let rig = Rig::new("[breaker.a]");
    for _ in 0..5 {
        let _waiting: Vec<Held> = (0..100).map(|_| rig.hold(get("/"))).collect();
        for _ in 0..12 {
            rig.time.advance(5 * SECOND);
            assert_eq!(rig.status(get("/")), 200);
        }
    }
    assert_eq!(rig.guard.breaker("a").unwrap().stats().failed, 0);
}

#[test]
fn a_service_that_hangs_for_everyone_opens_it() {
    for (rules, rounds) in [
        ("[breaker.a]", 5),
        ("breaker.a.slow_call = '30s'", 14),
        ("breaker.a.hung_after = '2s'", 1),
    ] {
        let rig = Rig::new(rules);
        rig.send(get("/"));
        for _ in 0..rounds {
            assert_eq!(state(&rig), State::Closed, "{rules}");
            give_up(&rig, 10);
        }
        assert_eq!(state(&rig), State::Open, "{rules}");
    }
}

#[test]
fn impatient_probes_do_not_open_it_again() {
    let rig = Rig::new("[breaker.a]");
    rig.passes(10, || get("/").answered(500));
    rig.time.advance(5 * SECOND);
    give_up(&rig, 3);
    let patient = [(); 3].map(|()| rig.hold(get("/")));
    rig.time.advance(4 * SECOND);
    assert_eq!(patient.map(Held::finish), [200; 3]);
    assert_eq!(state(&rig), State::Closed);
}
