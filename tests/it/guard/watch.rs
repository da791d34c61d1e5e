use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use tokio::task::JoinHandle;

use super::rig::{Rig, get, policy};

/// A guard that watches `policy.toml` in a folder of its own.
struct Watched {
    rig: Rig,
    folder: TempDir,
    watcher: JoinHandle<()>,
}

impl Watched {
    fn new() -> Self {
        Self::laid_out(|folder| fs::write(folder.path().join("policy.toml"), numbered(0)).unwrap())
    }

    fn laid_out(lay_out: impl FnOnce(&TempDir)) -> Self {
        let folder = TempDir::new().unwrap();
        lay_out(&folder);
        let rig = Rig::build(|builder| {
            builder
                .load_file(folder.path().join("policy.toml"))
                .unwrap()
        });
        let watcher = tokio::spawn(rig.guard.watch());
        Self {
            rig,
            folder,
            watcher,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, text: &str) {
        fs::write(self.path("policy.toml"), text).unwrap();
    }

    /// Lets the watcher look at the file so many times.
    async fn look(&self, times: usize) {
        for _ in 0..times {
            self.rig.time.set(self.asleep().await);
            self.asleep().await;
        }
    }

    async fn asleep(&self) -> floodwall::core::Timestamp {
        loop {
            match self.rig.time.next_wakeup() {
                Some(wakeup) => return wakeup,
                None => assert!(!self.watcher.is_finished()),
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    fn rule(&self) -> Option<String> {
        self.rig.refused_by(get("/"))
    }
}

/// A policy that refuses everything under a name that tells it from the others.
fn numbered(number: usize) -> String {
    policy(&format!("[limit.v{number}]\nrate = '0/s'\n"))
}

#[cfg(unix)]
#[tokio::test]
async fn follows_the_symlink_swaps_of_a_config_map() {
    use std::os::unix::fs::symlink;

    let publish = |folder: &TempDir, number: usize| {
        let (folder, version) = (folder.path(), format!("..{number}"));
        fs::create_dir(folder.join(&version)).unwrap();
        fs::write(folder.join(&version).join("policy.toml"), numbered(number)).unwrap();
        symlink(version, folder.join("..next")).unwrap();
        fs::rename(folder.join("..next"), folder.join("..data")).unwrap();
    };
    let watched = Watched::laid_out(|folder| {
        publish(folder, 0);
        symlink("..data/policy.toml", folder.path().join("policy.toml")).unwrap();
    });
    for number in 1..=3 {
        publish(&watched.folder, number);
        fs::remove_dir_all(watched.path(&format!("..{}", number - 1))).unwrap();
        watched.look(2).await;
        assert_eq!(watched.rule(), Some(format!("v{number}")));
    }
}

#[tokio::test]
async fn follows_an_editor_that_saves_by_renaming() {
    let watched = Watched::new();
    for number in 1..=3 {
        fs::write(watched.path("swap"), numbered(number)).unwrap();
        fs::rename(watched.path("swap"), watched.path("policy.toml")).unwrap();
        watched.look(2).await;
        assert_eq!(watched.rule(), Some(format!("v{number}")));
    }
}

#[tokio::test]
async fn keeps_the_policy_while_the_file_is_gone() {
    let watched = Watched::new();
    for number in [0, 1] {
        fs::remove_file(watched.path("policy.toml")).unwrap();
        watched.look(2).await;
        assert_eq!(watched.rule().unwrap(), "v0");
        assert!(
            watched
                .rig
                .guard
                .last_error()
                .unwrap()
                .to_string()
                .contains("cannot read")
        );

        watched.write(&numbered(number));
        watched.look(2).await;
        assert_eq!(watched.rule(), Some(format!("v{number}")));
        assert_eq!(watched.rig.guard.last_error(), None);
    }
}

#[tokio::test]
async fn sees_a_change_that_keeps_size_and_date() {
    let watched = Watched::new();
    let file = watched.path("policy.toml");
    let modified = fs::metadata(&file).unwrap().modified().unwrap();
    watched.write(&numbered(1));
    fs::File::options()
        .write(true)
        .open(&file)
        .unwrap()
        .set_modified(modified)
        .unwrap();
    watched.look(2).await;
    assert_eq!(watched.rule().unwrap(), "v1");
}

#[tokio::test]
async fn an_empty_or_broken_file_leaves_the_old_rules_and_shows_the_error() {
    let watched = Watched::new();
    for (text, line) in [("", 1), ("version = 1\n[limit.v1\n", 2)] {
        watched.write(text);
        watched.look(4).await;
        assert_eq!(watched.rule().unwrap(), "v0");
        let error = watched.rig.guard.last_error().unwrap();
        assert_eq!(error.diagnostics()[0].line(), Some(line));
        assert_eq!(
            error.diagnostics()[0].file(),
            Some(&*watched.path("policy.toml"))
        );
    }
    assert_eq!(watched.rig.guard.stats().failed_reloads, 2);

    watched.write("version = 1");
    watched.look(2).await;
    assert_eq!(watched.rule(), None);
}

#[tokio::test]
async fn a_valid_first_half_is_not_applied() {
    let watched = Watched::new();
    watched.write("version = 1\n");
    watched.look(1).await;
    watched.write(&numbered(1));
    watched.look(1).await;
    assert_eq!(watched.rule().unwrap(), "v0");
    watched.look(5).await;
    assert_eq!(watched.rule().unwrap(), "v1");
    assert_eq!(watched.rig.guard.stats().reloads, 1);
}

#[tokio::test]
async fn an_unchanged_file_does_not_undo_a_policy_applied_from_code() {
    let watched = Watched::new();
    watched.rig.guard.apply_toml(&numbered(1)).unwrap();
    watched.look(3).await;
    assert_eq!(watched.rule().unwrap(), "v1");
}

#[tokio::test]
async fn follows_a_fallback_file_too() {
    let watched = Watched::new();
    watched.write(&policy(
        "degrade.keep = 1\n[tier.all]\nlevel = 2\nreads = 'fallback'\nfallback.file = 'busy.txt'",
    ));
    watched.look(2).await;
    assert!(
        watched
            .rig
            .guard
            .last_error()
            .unwrap()
            .to_string()
            .contains("busy.txt")
    );
    for page in ["busy", "very busy"] {
        fs::write(watched.path("busy.txt"), page).unwrap();
        watched.look(2).await;
        assert_eq!(watched.rig.send(get("/")).body(), page);
    }
}

#[tokio::test]
async fn ends_when_the_guard_is_gone_or_has_no_file() {
    Rig::new("").guard.watch().await;

    let watched = Watched::new();
    let wakeup = watched.asleep().await;
    let time = watched.rig.time.clone();
    drop(watched.rig);
    time.set(wakeup);
    watched.watcher.await.unwrap();
}
