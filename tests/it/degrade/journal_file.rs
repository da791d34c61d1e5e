use std::fs;
use std::path::Path;

use floodwall::core::ManualClock;
use floodwall::degrade::{DegradeConfig, Journal, Selection};

use super::rig::eventually;
use super::shop::{self, ADA, BOB, Shop};

fn shop_at(path: &Path) -> Shop {
    Shop::with(shop::config().journal(path), ManualClock::new()).drained()
}

fn any_file_has(folder: &Path, text: &str) -> bool {
    fs::read_dir(folder).unwrap().any(|file| {
        let bytes = fs::read(file.unwrap().path()).unwrap_or_default();
        bytes
            .windows(text.len())
            .any(|part| part == text.as_bytes())
    })
}

fn config(path: &Path) -> DegradeConfig {
    DegradeConfig::new().journal(path)
}

#[test]
fn a_file_that_is_damaged_newer_or_foreign_is_refused_and_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("j");
    drop(config(&path).build().unwrap());
    let sound = fs::read(&path).unwrap();
    let changed = |at: usize, bytes: &[u8]| {
        let mut file = sound.clone();
        file[at..at + bytes.len()].copy_from_slice(bytes);
        file
    };
    for (contents, cause) in [
        (b"x".to_vec(), "damaged"),
        (b"version = 1\n".repeat(100), "damaged"),
        (sound[..sound.len() / 2].to_vec(), "damaged"),
        (changed(4096, &[0xff; 64]), "damaged"),
        (changed(60, &3u32.to_be_bytes()), "newer"),
        (changed(68, b"ELSE"), "not a floodwall journal"),
    ] {
        fs::write(&path, &contents).unwrap();
        let error = config(&path).build().unwrap_err();
        assert!(error.problem().contains(cause), "{error}");
        assert!(fs::read(&path).unwrap() == contents, "{error}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "{error}");
    }
}

#[test]
fn a_journal_has_one_user_at_a_time_and_an_operator_never_creates_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("j");
    assert!(Journal::open(&path).is_err() && !path.exists());
    let degrade = config(&path).build().unwrap();
    assert!(Journal::open(&path).unwrap_err().is_in_use());
    drop(degrade);
    Journal::open(&path).unwrap();
}

#[cfg(unix)]
#[test]
fn only_the_owner_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("j");
    for _ in ["new", "loosened"] {
        let degrade = config(&path).build().unwrap();
        for file in fs::read_dir(&folder).unwrap() {
            assert_eq!(
                file.unwrap().metadata().unwrap().permissions().mode() & 0o777,
                0o600
            );
        }
        drop(degrade);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    }
}

#[test]
fn looking_at_an_empty_file_does_not_make_it_a_journal() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = Journal::open(&file).unwrap_err().to_string();
    assert!(error.contains("it is empty"), "{error}");
    assert_eq!(fs::metadata(&file).unwrap().len(), 0);
}

#[tokio::test]
async fn the_files_never_have_credentials_and_lose_a_body_once_it_has_run() {
    let folder = tempfile::tempdir().unwrap();
    let shop = shop_at(&folder.path().join("j"));
    let headers = [ADA[0], ("authorization", "secret"), ("cookie", "secret")];
    let long = "a lovely tea".repeat(2000);
    shop.defer(BOB, "503").await;
    for body in ["a lovely tea", &long] {
        assert_eq!(
            shop.rig
                .post("/?access_token=secret", &headers, body)
                .await
                .status,
            202
        );
    }
    assert!(any_file_has(folder.path(), "lovely") && !any_file_has(folder.path(), "secret"));
    shop.switch_on();
    shop.until(super::rig::SECOND, || shop.stats().completed == 2)
        .await;
    eventually(|| !any_file_has(folder.path(), "lovely")).await;
}

#[tokio::test]
async fn a_new_process_serves_beside_the_old_one_and_takes_over_when_it_stops() {
    let folder = tempfile::tempdir().unwrap();
    let old = shop_at(&folder.path().join("j"));
    old.defer(ADA, "first").await;
    let new = shop_at(&folder.path().join("j"));
    assert!(!new.stats().available);
    assert_eq!(new.post(BOB, "cannot be kept").await, 503);
    new.switch_on();
    assert_eq!(new.post(BOB, "live").await, 200);
    assert_eq!(new.post(ADA, "may not overtake").await, 503);
    old.defer(ADA, "second").await;
    old.rig.degrade.shutdown().await;
    assert_eq!(old.post(BOB, "too late").await, 503);
    eventually(|| new.stats().completed == 2).await;
    assert_eq!(new.bodies(), ["live", "first", "second"]);
}

#[cfg(unix)]
#[tokio::test]
async fn files_that_are_deleted_while_open_are_written_anew() {
    for gone in [&["j"][..], &["j-wal"], &["j", "j-wal", "j-owner"]] {
        for writes_again in [true, false] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("j");
            let shop = shop_at(&path);
            shop.defer(ADA, "before").await;
            (gone.iter()).for_each(|name| fs::remove_file(folder.path().join(name)).unwrap());
            if writes_again {
                shop.defer(ADA, "after").await;
            } else {
                shop.rig.degrade.shutdown().await;
            }
            // A copy is what a crash would leave.
            let copy = tempfile::tempdir().unwrap();
            for name in ["j", "j-wal"] {
                let _ = fs::copy(folder.path().join(name), copy.path().join(name));
            }
            let found = Journal::open(copy.path().join("j"))
                .unwrap()
                .stats()
                .waiting;
            assert_eq!(found, 1 + u64::from(writes_again), "{gone:?}");
        }
    }
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_is_acknowledged_into_a_file_that_cannot_be_put_back() {
    let folder = tempfile::tempdir().unwrap();
    let shop = shop_at(&folder.path().join("j"));
    shop.defer(ADA, "before").await;
    fs::remove_dir_all(&folder).unwrap();
    assert_eq!(shop.post(ADA, "after").await, 503);
    assert!(!shop.stats().available);
    shop.drain().await;
    assert_eq!(shop.bodies(), ["before"]);
}

#[cfg(unix)]
#[tokio::test]
async fn writes_follow_a_deploy_that_swaps_a_link() {
    for overlaps in [true, false] {
        let root = tempfile::tempdir().unwrap();
        let deploy = |release: &str, link: &str| {
            let (release, link) = (
                root.path().join("releases").join(release),
                root.path().join(link),
            );
            fs::create_dir_all(&release).unwrap();
            let _ = fs::remove_file(&link);
            std::os::unix::fs::symlink(release, &link).unwrap();
            shop_at(&link.join("j"))
        };
        let (old, stranger) = (deploy("1", "current"), deploy("other", "another-app"));
        stranger.defer(ADA, "not ours").await;
        stranger.rig.degrade.shutdown().await;
        old.defer(ADA, "first").await;
        if !overlaps {
            old.rig.degrade.shutdown().await;
        }
        let new = deploy("2", "current");
        if overlaps {
            old.rig
                .degrade
                .reconfigure(old.rig.degrade.config())
                .unwrap();
            old.defer(BOB, "meanwhile").await;
            old.rig.degrade.shutdown().await;
        }
        new.defer(ADA, "second").await;
        fs::remove_dir_all(root.path().join("releases/1")).unwrap();
        assert_eq!(
            new.list(Selection::All).await.len(),
            2 + usize::from(overlaps)
        );
        new.drain().await;
        let adas = new.bodies().into_iter().filter(|body| body != "meanwhile");
        assert!(adas.eq(["first", "second"]));
    }
}

#[tokio::test]
async fn no_write_overtakes_beside_a_release_that_posts_no_notice() {
    let folder = tempfile::tempdir().unwrap();
    let old = shop_at(&folder.path().join("j"));
    old.defer(ADA, "first").await;
    fs::remove_file(folder.path().join("j-owner")).unwrap();
    let new = shop_at(&folder.path().join("j"));
    new.switch_on();
    assert_eq!(new.post(ADA, "second").await, 503);
}
