//! A ban rests only on charges that stand.

use floodwall::core::{Reason, Rejection, Timestamp};
use floodwall::guard::__private::{Replay, Ruling};
use floodwall::guard::Check;
use floodwall::http::Head;

use super::rig::{Ask, Held, Rig, SECOND, get, policy};

const ALGORITHMS: [&str; 3] = ["token-bucket", "fixed-window", "sliding-window"];

fn login(algorithm: &str) -> Rig {
    Rig::new(&format!(
        "limit.a = {{ key = 'attr:user', rate = '5/15min', algorithm = '{algorithm}', \
         count = [401], ban = '1day' }}"
    ))
}

fn attempt(status: u16) -> Ask {
    get("/").attr("user", "ann").answered(status)
}

fn at_once(rig: &Rig, statuses: &[u16]) -> Vec<Held> {
    (statuses.iter().map(|&status| rig.hold(attempt(status)))).collect()
}

fn reason(rig: &Rig) -> Option<Reason> {
    let response = rig.send(attempt(200));
    (response.extensions().get::<Rejection>()).map(Rejection::reason)
}

fn finish(held: Vec<Held>) {
    held.into_iter().for_each(|held| _ = held.finish());
}

fn bans(rig: &Rig) -> u64 {
    rig.guard.stats().limits[0].rate.bans
}

#[test]
fn correct_logins_at_once_begin_no_ban() {
    for algorithm in ALGORITHMS {
        for statuses in [
            [200; 5],
            [401, 401, 401, 401, 200],
            [200, 401, 401, 401, 401],
        ] {
            let rig = login(algorithm);
            let held = at_once(&rig, &statuses);
            assert_eq!(
                [(); 3].map(|()| reason(&rig)),
                [Some(Reason::RateLimited); 3]
            );
            finish(held);
            assert_eq!((reason(&rig), bans(&rig)), (None, 0), "{algorithm}");
        }
    }
}

#[test]
fn wrong_guesses_at_once_are_held_to_the_limit_and_banned_when_they_are_answered() {
    for algorithm in ALGORITHMS {
        let rig = login(algorithm);
        let held = at_once(&rig, &[401; 5]);
        (0..20).for_each(|_| assert_eq!(rig.status(attempt(401)), 429));
        finish(held);
        rig.time.advance(SECOND * 3600);
        assert_eq!(reason(&rig), Some(Reason::Banned), "{algorithm}");
        assert_eq!((rig.served(), bans(&rig)), (5, 1));
    }
}

#[test]
fn abandoned_logins_spend_quota_and_begin_no_ban() {
    for algorithm in ALGORITHMS {
        let rig = login(algorithm);
        drop(at_once(&rig, &[200; 5]));
        assert_eq!(reason(&rig), Some(Reason::RateLimited));
        rig.time.advance(SECOND * 3600);
        assert_eq!((reason(&rig), bans(&rig)), (None, 0), "{algorithm}");
    }
}

#[test]
fn a_request_that_is_kept_open_neither_prevents_a_ban_nor_ends_it() {
    for algorithm in ALGORITHMS {
        let rig = login(algorithm);
        let open = rig.hold(attempt(200));
        rig.time.advance(SECOND * 3600);
        let statuses = [(); 6].map(|()| rig.status(attempt(401)));
        assert_eq!(statuses, [401, 401, 401, 401, 401, 429]);
        assert_eq!(open.finish(), 200);
        assert_eq!(reason(&rig), Some(Reason::Banned), "{algorithm}");
    }
}

#[tokio::test]
async fn a_ban_ends_when_the_requests_that_caused_it_are_shed() {
    let rig = Rig::new(
        "limit.a = { rate = '3/day', ban = '1h' }\nadmission = { limit = 1, max_wait = '1s' }",
    );
    let mut held = at_once(&rig, &[200; 3]);
    assert_eq!(rig.status(get("/")), 429);
    assert_eq!(reason(&rig), Some(Reason::Banned));
    rig.time.advance(SECOND);
    held.reverse();
    let statuses: Vec<_> = held.into_iter().map(Held::finish).collect();
    assert_eq!(statuses, [503, 503, 200]);
    assert_eq!(rig.passes(5, || get("/")), 2);
    assert_eq!(reason(&rig), Some(Reason::Banned));
}

#[test]
fn a_replay_bans_only_for_answers_that_counted() {
    let rules = policy("limit.a = { rate = '5/15min', count = [401], ban = '1day' }");
    for (status, bans) in [(Some(200), 0), (None, 0), (Some(401), 1)] {
        let mut replay = Replay::new(&Check::from_toml(&rules).unwrap());
        let mut request = http::Request::new(String::new());
        let rulings =
            [(); 6].map(|()| replay.decide(Timestamp::EPOCH, Head::of_mut(&mut request), |_| {}));
        for ruling in rulings {
            if let Ruling::Admit(admitted) = ruling {
                admitted.finish(status, 0);
            }
        }
        let stats = &replay.stats()[0].rate;
        assert_eq!((stats.admitted, stats.bans), (5, bans));
    }
}
