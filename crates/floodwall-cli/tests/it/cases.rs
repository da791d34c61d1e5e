use std::fs;
use std::path::Path;

use crate::{Folder, json_lines};

#[test]
fn recorded_decisions_are_reproduced() {
    let cases = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")).unwrap();
    let cases: Vec<_> = cases
        .map(|case| case.unwrap().path())
        .filter(|case| case.is_dir())
        .collect();
    assert!(!cases.is_empty());
    for case in cases {
        let read = |name| fs::read_to_string(case.join(name)).unwrap();
        let folder = Folder::new("");
        folder.write("floodwall.toml", read("policy.toml"));
        let (got, expected) = (
            folder.decisions(read("trace.jsonl")),
            json_lines(&read("expected.jsonl")),
        );
        assert_eq!(got.len(), expected.len(), "{case:?}");
        for (got, mut expected) in got.into_iter().zip(expected) {
            let expected = expected.as_object_mut().unwrap();
            let slack = expected
                .remove("within_ms")
                .map_or(1.0, |slack| slack.as_f64().unwrap());
            for (field, value) in &*expected {
                let times = got[field].as_f64().zip(value.as_f64());
                let agrees = times.map_or(got[field] == *value, |(a, b)| (a - b).abs() <= slack);
                assert!(agrees, "{case:?}: expected {expected:?}, got {got}");
            }
        }
    }
}
