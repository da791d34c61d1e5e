use floodwall::core::Mode;
use floodwall::guard::LimitOverride;

use super::rig::{Rig, get};

const LIMIT: &str = "[limit.a]\nrate = '1/h'\nburst = 1\n";

fn rate(text: &str) -> LimitOverride {
    LimitOverride::new().allowance(text.parse().ok())
}

#[test]
fn an_override_outlives_reloads_and_can_be_cleared() {
    let rig = Rig::new(LIMIT);
    let policy = rig.guard.policy();
    rig.guard.override_limit("a", rate("5/h")).unwrap();
    assert_eq!(rig.passes(3, || get("/")), 3);
    assert_eq!((rig.guard.policy(), rig.guard.stats().reloads), (policy, 0));

    rig.apply(&LIMIT.replace("1/h", "2/h"));
    assert_eq!(rig.passes(9, || get("/")), 2);
    rig.guard.override_limit("a", Mode::Observe).unwrap();
    assert_eq!(rig.passes(9, || get("/")), 9);
    assert_eq!(
        rig.guard.stats().limits[0].manual.as_ref().unwrap().mode,
        Some(Mode::Observe)
    );

    rig.guard.clear_limit("a").unwrap();
    assert_eq!(rig.status(get("/")), 429);
    assert_eq!(rig.guard.stats().limits[0].manual, None);
}

#[test]
fn an_override_that_cannot_work_changes_nothing() {
    let rig = Rig::new(LIMIT);
    assert!(rig.guard.override_limit("b", Mode::Off).is_err());
    assert!(rig.guard.override_limit("a", rate("30%")).is_err());
    assert_eq!(rig.guard.stats().limits[0].manual, None);
    assert_eq!(rig.passes(3, || get("/")), 1);
}

#[test]
fn a_bad_policy_keeps_an_override_and_one_that_it_does_not_fit_ends_it() {
    let rig = Rig::new("[limit.root]\nrate = '10/h'\n[limit.a]\nwithin = 'root'\nrate = '10%'");
    rig.guard.override_limit("a", rate("50%")).unwrap();
    assert!(
        rig.guard
            .apply_toml("version = 1\n[limit.a]\nrate = 'fast'")
            .is_err()
    );
    assert!(rig.guard.stats().limits[1].manual.is_some());

    rig.apply(LIMIT);
    assert_eq!(rig.guard.stats().limits[0].manual, None);
}

#[test]
fn an_override_that_ends_takes_no_other_with_it() {
    let rig = Rig::new("limit.root.rate = '10/h'\nlimit.a = { within = 'root', rate = '10%' }");
    let set = |name, rate: &str| rig.guard.override_limit(name, self::rate(rate));
    set("a", "50%").unwrap();
    set("root", "2/h").unwrap();
    rig.apply("limit.root.rate = '10/h'\nlimit.a.rate = '9/h'");
    assert_eq!(rig.passes(9, || get("/")), 2);
}

#[test]
fn an_override_hides_no_error_in_the_setting_that_it_replaces() {
    let rig = Rig::new(LIMIT);
    rig.guard.override_limit("a", rate("5/h")).unwrap();
    let error = rig
        .guard
        .apply_toml("version = 1\nlimit.a.rate = 'fast'")
        .unwrap_err();
    assert_eq!(error.diagnostics()[0].text(), Some("'fast'"));
    rig.guard.clear_limit("a").unwrap();
}

#[test]
fn each_request_is_counted_once_also_after_its_tier_is_removed() {
    let limit = "[limit.a]\nwhen.path = '/a'\nrate = '2/h'\n";
    let rig = Rig::new(&format!("{limit}[tier.t]\nlevel = 3\nwhen.path = '/t'"));
    assert_eq!(rig.passes(3, || get("/a")), 2);
    assert_eq!(rig.status(get("/t")), 200);
    rig.guard.degrade().set_keep(2, None).unwrap();
    assert_eq!(rig.status(get("/t")), 503);

    rig.apply(limit);
    let stats = rig.guard.stats();
    assert_eq!((stats.admitted, stats.refused), (3, 2));
}

#[test]
fn clearing_an_override_ends_those_that_rest_on_it_and_no_other() {
    let rig = Rig::new(&format!(
        "[limit.root]\nconcurrency = 9\n[limit.b]\nwithin = 'root'\nrate = '5/h'\n{LIMIT}"
    ));
    for (limit, rate) in [("root", "10/h"), ("b", "50%"), ("a", "7/h")] {
        let rate = Some(rate.parse().unwrap());
        rig.guard
            .override_limit(limit, LimitOverride::new().allowance(rate))
            .unwrap();
    }
    rig.guard.clear_limit("root").unwrap();
    let limits = rig.guard.stats().limits;
    let manual: Vec<_> = limits.iter().map(|one| one.manual.is_some()).collect();
    assert_eq!(manual, [false, false, true]);
}
