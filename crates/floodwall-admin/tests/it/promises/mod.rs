//! What other programs read, written out. Later releases may add to it, and change nothing.

use std::mem::discriminant;

use floodwall_admin::Status;
use serde_json::{Value, json};

use crate::metrics::samples;
use crate::site::busy_site;

const STATUS: &str = include_str!("status.json");
const SERIES: &str = include_str!("series.txt");

/// Asserts that `now` has every field of `promised`, with a value of the same type.
fn assert_keeps(promised: &Value, now: Option<&Value>, path: &str) {
    let now = now.unwrap_or_else(|| panic!("{path} is gone"));
    assert_eq!(discriminant(promised), discriminant(now), "{path}");
    for (name, field) in promised.as_object().into_iter().flatten() {
        assert_keeps(field, now.get(name), &format!("{path}.{name}"));
    }
    for (index, item) in promised.as_array().into_iter().flatten().enumerate() {
        assert_keeps(item, now.get(index), &format!("{path}[{index}]"));
    }
}

#[tokio::test]
async fn version_1_of_the_status_is_still_written_and_read() {
    let folder = tempfile::tempdir().unwrap();
    let site = busy_site(&folder).await;
    for control in [
        json!({ "action": "set-level", "level": 1, "on": true, "for": 60 }),
        json!({ "action": "set-limit", "limit": "user", "mode": "observe", "rate": "3/h" }),
        json!({ "action": "force-circuit", "breaker": "search", "state": "open", "for": 60 }),
    ] {
        site.control(control).await;
    }
    let now = site.read("api/status?brief").await.json();
    assert_keeps(&serde_json::from_str(STATUS).unwrap(), Some(&now), "status");
    assert_eq!(serde_json::from_str::<Status>(STATUS).unwrap().version, 1);
}

#[tokio::test]
async fn every_series_keeps_its_name_and_labels() {
    let folder = tempfile::tempdir().unwrap();
    let text = busy_site(&folder).await.admin.metrics();
    let now = samples(&text);
    for series in SERIES.lines() {
        assert!(now.contains_key(series), "{series} is gone");
    }
}
