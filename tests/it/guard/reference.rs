//! The reference page against the code.

use floodwall::guard::{Check, Guard, Policy};

use super::rig::policy;

const PAGE: &str = include_str!("../../../docs/policy.md");

fn examples() -> Vec<&'static str> {
    let blocks = PAGE.split("```toml").skip(1);
    blocks
        .map(|block| block.split_once("```").unwrap().0)
        .collect()
}

#[test]
fn every_example_loads_without_a_warning() {
    assert!(examples().len() >= 8);
    for example in examples() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("policy.toml");
        std::fs::write(&file, example).unwrap();
        assert_eq!(Check::from_file(&file).unwrap().warnings(), []);
        Guard::from_file(&file).unwrap();
    }
}

#[test]
fn every_example_is_the_same_after_a_trip_through_json() {
    for example in examples() {
        let read = Check::from_toml(example).unwrap().policy().clone();
        let json = serde_json::to_string(&*read).unwrap();
        assert_eq!(
            serde_json::from_str::<Policy>(&json).unwrap(),
            *read,
            "{json}"
        );
    }
}

#[test]
fn every_setting_is_on_the_page() {
    for table in [
        "",
        "client_ip.",
        "limit.a.",
        "admission.",
        "class.a.",
        "pressure.",
        "breaker.a.",
        "tier.a.",
        "degrade.",
    ] {
        let error = Check::from_toml(&policy(&format!("{table}zzz = 1"))).unwrap_err();
        let mut messages = error.diagnostics().iter().map(|one| one.message());
        let (_, settings) = messages
            .find_map(|message| message.split_once("choose from "))
            .unwrap();
        for setting in settings.split(", ") {
            let forms = [
                format!("`{setting}`"),
                format!("`[{setting}]`"),
                format!("`[{setting}.NAME]`"),
            ];
            assert!(
                forms.iter().any(|form| PAGE.contains(form)),
                "{table}{setting}"
            );
        }
    }
}
