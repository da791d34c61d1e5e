use floodwall_core::{Code, Decision, Outcome, Report};
use tokio_test::{assert_pending, assert_ready_err, assert_ready_ok, task};

use super::*;

const CLIENT: Call = Call::new(Side::Client);

#[test]
fn a_waiter_that_gives_up_returns_its_turn() {
    let (limit, time) = start(config("1/s"));
    limit.try_acquire().unwrap();
    time.set(at(200));
    for _ in 0..1000 {
        assert_pending!(task::spawn(limit.acquire()).poll());
    }
    time.set(at(300));
    let mut next = task::spawn(limit.acquire());
    assert_pending!(next.poll());
    assert_eq!(time.next_wakeup(), Some(at(1000)));
    time.set(at(1000));
    assert!(next.is_woken());
    assert_ready_ok!(next.poll());
}

#[test]
fn turns_come_back_in_whatever_order_waiters_leave() {
    for algorithm in ALGORITHMS {
        let (limit, _) = start(config("1/s").algorithm(algorithm).max_wait(Duration::MAX));
        let join = || reserve(&[&limit], 1).unwrap();
        (0..2).for_each(|_| drop(join().into_permit()));
        let mut queue: Vec<_> = (0..100).map(|_| join()).collect();
        let (first, tenth) = (queue[0].wait(), queue.remove(10).wait());
        assert_eq!(join().wait(), tenth, "{algorithm:?}");
        drop(queue);
        assert_eq!(join().wait(), first, "{algorithm:?}");
    }
}

#[test]
fn a_callers_deadline_shortens_the_wait_and_earns_no_ban() {
    let (limit, time) = start(config("1/s").max_wait(ms(5000)).ban(ms(60_000)));
    limit.try_acquire().unwrap();
    let decide = |timeout| {
        limit.admit_key(
            &Key::new(),
            SERVER.with_timeout(Some(ms(timeout))),
            time.now(),
        )
    };
    assert!(matches!(decide(999), Decision::Reject(_)));
    assert!(matches!(decide(1001), Decision::Wait(_)));
}

fn answer_with_retry_after(decision: Decision, pause: Duration) {
    let Decision::Admit(permit) = decision else {
        panic!("{decision:?}")
    };
    let report = Report::from(Outcome::Overloaded).with_code(Code::Http(429));
    permit.finish(report.with_retry_after(Some(pause)));
}

#[test]
fn an_upstreams_retry_after_pauses_that_key_for_a_bounded_time() {
    for (at_most, paused) in [(60_000, Some(ms(60_000))), (0, None)] {
        let (limit, time) = start(config("100/s").respect_retry_after(ms(at_most)));
        answer_with_retry_after(
            limit.admit_key(&"a".into(), CLIENT, time.now()),
            Duration::MAX,
        );
        let refusal = limit.try_acquire_for("a").err();
        assert_eq!(refusal.and_then(|refusal| refusal.retry_after()), paused);
        assert_eq!(passing(&limit, "b", 1), 1);
        time.advance(ms(at_most));
        assert_eq!(passing(&limit, "a", 1), 1);
    }
}

#[test]
fn a_pause_also_holds_back_those_already_waiting() {
    let (limit, time) = start(config("1/s").max_wait(ms(10_000)));
    let first = limit.admit_key(&Key::new(), CLIENT, time.now());
    let mut waiters = [(); 2].map(|()| task::spawn(limit.acquire()));
    waiters
        .iter_mut()
        .for_each(|waiter| assert_pending!(waiter.poll()));
    answer_with_retry_after(first, ms(10_000));

    time.set(at(1000));
    assert_pending!(waiters[0].poll());
    time.set(at(2000));
    assert_ready_err!(waiters[1].poll());
    time.set(at(10_000));
    assert_ready_ok!(waiters[0].poll());
}

#[tokio::test(start_paused = true)]
async fn it_follows_paused_tokio_time() {
    let limit = config("2/s")
        .build_with_clock(floodwall_core::Clock::tokio())
        .unwrap();
    let started = tokio::time::Instant::now();
    for _ in 0..6 {
        limit.acquire().await.unwrap();
    }
    assert_eq!(started.elapsed(), ms(2000));
}
