//! A caller gains nothing by sending a value twice.

use floodwall::core::Rank;

use super::rig::{Ask, Rig, get};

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
fn copies_that_differ_use_the_shared_budget_whatever_missing_says() {
    for missing in ["shared", "skip", "reject"] {
        let rig = Rig::new(&format!(
            "limit.l = {{ key = 'header:x-kind', missing = '{missing}', rate = '1/h' }}"
        ));
        let sent: [&[&str]; 4] = [&["a", "b"], &["c", "d"], &["a", "a"], &["a"]];
        assert_eq!(
            sent.map(|values| rig.status(with(values))),
            [200, 429, 200, 429]
        );
    }
}
