//! Overrides that a node keeps in a file.

use std::fs;
use std::time::Duration;

use floodwall_admin::{Admin, Control, ControlErrorKind, KeyRef};
use floodwall_breaker::Force;
use floodwall_core::{ManualClock, Mode, Timestamp};
use floodwall_guard::{Guard, PolicyError};
use tempfile::TempDir;

const POLICY: &str = "version = 1
    overrides_file = 'state/overrides.json'
    limit.api = { rate = '100/s' }
    breaker.peers = { key = 'ip' }";
const MINUTE: Duration = Duration::from_secs(60);

struct Node {
    folder: TempDir,
    clock: ManualClock,
}

impl Node {
    fn new() -> Self {
        let (folder, clock) = (TempDir::new().unwrap(), ManualClock::new());
        fs::create_dir(folder.path().join("state")).unwrap();
        fs::write(folder.path().join("policy.toml"), POLICY).unwrap();
        clock.set(Timestamp::EPOCH + Duration::from_secs(1_800_000_000));
        Self { folder, clock }
    }

    fn file(&self) -> std::path::PathBuf {
        self.folder.path().join("state/overrides.json")
    }

    fn start(&self) -> Result<(Guard, Admin), PolicyError> {
        let guard = Guard::builder()
            .clock(&self.clock)
            .load_file(self.folder.path().join("policy.toml"))?;
        Ok((guard.clone(), Admin::new(&guard)))
    }
}

/// Each override, with the minutes that it has left.
fn listed(admin: &Admin) -> Vec<(String, Option<u64>)> {
    let all = admin.status().overrides.into_iter();
    all.map(|one| {
        (
            one.description,
            one.expires_in.map(|left| left.as_secs() / 60),
        )
    })
    .collect()
}

#[tokio::test]
async fn overrides_outlive_a_restart_for_the_time_that_they_have_left() {
    let node = Node::new();
    let (_, admin) = node.start().unwrap();
    for control in [
        Control::set_level(3, false).ttl(MINUTE),
        Control::set_level(4, false),
        Control::clear_level(4),
        Control::set_read_only(true).by("ann"),
        Control::set_limit("api", Mode::Off).ttl(10 * MINUTE),
        Control::force_circuit("peers", Some(KeyRef::Text("192.0.2.7".into())), Force::Open),
    ] {
        admin.apply(control).await.unwrap();
    }
    drop(admin);

    node.clock.advance(2 * MINUTE);
    let (guard, admin) = node.start().unwrap();
    let expected = [
        ("read-only mode is on".into(), None),
        ("limit api has mode off".into(), Some(8)),
        ("circuit 192.0.2.7 of peers is held open".into(), None),
    ];
    assert_eq!(listed(&admin), expected);
    assert_eq!(admin.status().overrides[0].by.as_deref(), Some("ann"));

    node.clock.advance(8 * MINUTE);
    let has_ended = async {
        while guard.stats().limits[0].manual.is_some() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(MINUTE, has_ended).await.unwrap();
    admin.apply(Control::clear_all()).await.unwrap();
    assert_eq!(listed(&node.start().unwrap().1), []);
}

#[test]
fn version_1_of_the_file_is_read_and_any_other_is_refused_untouched() {
    let node = Node::new();
    let kept = r#"{ "version": 1, "fleet": [], "overrides": [
        { "id": 1, "set": ["read-only", "on"], "until": 1800000600000, "by": "ann" },
        { "id": 2, "set": [{ "limit": "api" }, { "terms": { "mode": null, "rate": "5/s" } }], "until": null, "by": "" },
        { "id": 3, "set": [{ "breaker": "peers" }, "closed"], "until": null, "by": "" } ] }"#;
    fs::write(node.file(), kept).unwrap();
    let expected = [
        ("read-only mode is on".into(), Some(10)),
        ("limit api has rate 5/s".into(), None),
        ("breaker peers is held closed".into(), None),
    ];
    assert_eq!(listed(&node.start().unwrap().1), expected);

    for (text, problem) in [
        (r#"{ "version": 2 }"#, "newer"),
        ("port = 80", "not a file of overrides"),
    ] {
        fs::write(node.file(), text).unwrap();
        let error = node.start().unwrap_err();
        assert_eq!(error.diagnostics()[0].setting().unwrap(), "overrides_file");
        assert!(error.to_string().contains(problem), "{error}");
        assert_eq!(fs::read_to_string(node.file()).unwrap(), text);
    }
}

#[tokio::test]
async fn a_reload_can_move_the_file_and_one_that_cannot_be_written_is_said() {
    let node = Node::new();
    let (guard, admin) = node.start().unwrap();
    admin.apply(Control::set_read_only(true)).await.unwrap();
    fs::remove_dir_all(node.folder.path().join("state")).unwrap();
    let error = admin.apply(Control::set_level(3, false)).await.unwrap_err();
    assert_eq!(error.kind(), ControlErrorKind::Failed);
    assert!(
        error.to_string().contains("only until a restart"),
        "{error}"
    );

    fs::write(
        node.folder.path().join("policy.toml"),
        POLICY.replace("state/", ""),
    )
    .unwrap();
    guard.reload().unwrap();
    assert_eq!(listed(&node.start().unwrap().1).len(), 2);
}
