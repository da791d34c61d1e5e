use std::fs;
use std::path::Path;

use floodwall::degrade::{DegradeConfig, Journal};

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
        (changed(60, &2u32.to_be_bytes()), "newer"),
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
    let _journal = Journal::open(&path).unwrap();
    assert!(
        config(&path)
            .build()
            .unwrap_err()
            .problem()
            .contains("in use")
    );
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
