//! A caller gains nothing by sending a value twice.

use floodwall::core::{Rank, Timestamp};
use floodwall::guard::__private::Replay;
use floodwall::guard::Check;
use floodwall::http::Head;
use floodwall::rate::__private::Verdict;

use super::rig::{Ask, Rig, SECOND, get, policy, post};

fn with(values: &[&str]) -> Ask {
    (values.iter()).fold(get("/"), |request, value| request.header("x-kind", value))
}

#[test]
fn one_copy_is_enough_to_be_limited_and_all_are_needed_to_be_let_off() {
    let sent: [&[&str]; 4] = [&["a"], &["a", "a"], &["b", "a"], &["b"]];
    for (rules, expected) in [
        (
            "limit.l = { rate = '0/s', when.'header:x-kind' = 'a' }",
            [429, 429, 429, 200],
        ),
        (
            "limit.l = { rate = '0/s', unless.'header:x-kind' = 'a' }",
            [200, 200, 429, 429],
        ),
        (
            "exempt.'header:x-kind' = 'a'\nlimit.l.rate = '0/s'",
            [200, 200, 429, 429],
        ),
    ] {
        let rig = Rig::new(rules);
        assert_eq!(
            sent.map(|values| rig.status(with(values))),
            expected,
            "{rules}"
        );
    }
}

#[test]
fn a_better_class_needs_all_copies_and_a_worse_one_any() {
    let rig = Rig::new(
        "class.gold = { priority = 1, when.'header:x-kind' = 'gold' }\n\
         class.batch = { priority = 9, when.'header:x-kind' = 'batch' }",
    );
    let priority = |values: &[&str]| {
        let rank = *rig
            .send(with(values))
            .extensions()
            .get::<Option<Rank>>()
            .unwrap();
        rank.unwrap_or_default().priority()
    };
    let sent: [&[&str]; 3] = [&["gold", "gold"], &["gold", "other"], &["other", "batch"]];
    assert_eq!(sent.map(priority), [1, 5, 9]);
}

#[test]
fn each_copy_of_a_key_is_charged_whatever_missing_says() {
    for missing in ["shared", "skip", "reject"] {
        let rig = Rig::new(&format!(
            "limit.l = {{ key = 'header:x-kind', missing = '{missing}', rate = '1/h' }}"
        ));
        let sent: [&[&str]; 6] = [
            &["a", "b"],
            &["c", "d"],
            &["a"],
            &["b"],
            &["e", "a"],
            &["e", "e"],
        ];
        assert_eq!(
            sent.map(|values| rig.status(with(values))),
            [200, 200, 429, 429, 429, 200]
        );
    }
}

#[test]
fn a_second_copy_does_not_lift_a_ban() {
    let rig = Rig::new("limit.l = { key = 'header:x-kind', rate = '1/s', ban = '1h' }");
    assert_eq!(rig.passes(2, || with(&["m"])), 1);
    rig.time.advance(10 * SECOND);
    for values in [["m", "a"], ["z", "m"]] {
        assert_eq!(rig.status(with(&values)), 429);
    }
    assert_eq!(rig.status(with(&["a", "z"])), 200);
}

#[test]
fn each_copy_has_its_share_of_its_own_parent() {
    let rig = Rig::new(
        "limit.all = { key = 'header:x-kind', rate = '2/h', overrides.big = '8/h' }\n\
         limit.part = { within = 'all', key = 'query:q', rate = '50%' }",
    );
    let both = get("/?q=1&q=2")
        .header("x-kind", "big")
        .header("x-kind", "small");
    assert_eq!(rig.status(both), 200);
    for (uri, kind, left) in [
        ("/?q=2", "big", 3),
        ("/?q=1", "big", 3),
        ("/?q=2", "small", 0),
        ("/?q=3", "small", 1),
    ] {
        assert_eq!(
            rig.passes(9, || get(uri).header("x-kind", kind)),
            left,
            "{uri} {kind}"
        );
    }
}

#[test]
fn each_copy_holds_a_slot() {
    let rig = Rig::new("limit.l = { key = 'header:x-kind', concurrency = 1 }");
    let held = rig.hold(with(&["a", "b"]));
    let sent: [&[&str]; 4] = [&["a"], &["b"], &["0", "b"], &["0", "c"]];
    assert_eq!(
        sent.map(|values| rig.status(with(values))),
        [429, 429, 429, 200]
    );
    held.finish();
    assert_eq!(rig.status(with(&["b", "a"])), 200);
}

#[test]
fn copies_that_cannot_all_be_charged_are_refused_by_a_limit_that_enforces() {
    for (mode, expected) in [("enforce", 400), ("observe", 200)] {
        let rig = Rig::new(&format!(
            "limit.l = {{ key = 'header:x-kind|json:/a', missing = 'skip', rate = '9/h', mode = '{mode}' }}"
        ));
        let values = ["1", "2", "3", "4", "5", "6", "7", "8", "9"];
        assert_eq!(rig.status(with(&values[..8])), 200);
        assert_eq!(rig.status(with(&values)), expected);
        assert_eq!(rig.status(post("/", r#"{"a":1,"a":null}"#)), expected);
    }
}

#[test]
fn a_replay_shows_each_copy() {
    let check = Check::from_toml(&policy("limit.l = { key = 'header:x-kind', rate = '1/h' }"));
    let (mut replay, mut shown) = (Replay::new(&check.unwrap()), Vec::new());
    for values in [&["b"][..], &["b", "a"]] {
        drop(replay.decide(
            Timestamp::EPOCH,
            Head::of_mut(&mut with(values).0),
            |limit| {
                let is_refused = matches!(limit.verdict, Verdict::Refuse { .. });
                shown.push(format!("{} {is_refused}", limit.key));
            },
        ));
    }
    assert_eq!(shown, ["b false", "a false", "b true"]);
}
