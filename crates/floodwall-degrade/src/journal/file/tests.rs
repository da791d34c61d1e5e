use std::time::Duration;

use floodwall_core::{Clock, Timestamp};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tempfile::TempDir;

use super::FileStorage;
use crate::journal::entry::Selection;
use crate::journal::storage::{Storage, StorageSettings};
use crate::journal::write::{OrderingKey, Write};

fn journal() -> (FileStorage, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let storage = FileStorage::for_service(&folder.path().join("j"), Clock::system()).unwrap();
    storage.configure(StorageSettings {
        capacity: 1 << 30,
        ..StorageSettings::default()
    });
    (storage, folder)
}

fn write() -> Write {
    Write {
        id: "id".into(),
        tier: "all".into(),
        lane: OrderingKey { key: 1, scheme: 2 },
        caller: 1,
        accepted_at: Timestamp::EPOCH,
        lifetime: Duration::MAX,
        method: "POST".into(),
        uri: "/".into(),
        headers: Vec::new(),
        attrs: Vec::new(),
        context: Vec::new(),
        body: vec![0; 10_000].into(),
    }
}

#[tokio::test]
async fn writes_that_arrive_while_the_thread_is_busy_share_a_commit_and_are_not_kept_before_it() {
    let (storage, _folder) = journal();
    let (release, released) = std::sync::mpsc::channel::<()>();
    let mut busy = Box::pin(storage.writer.run(move |_| Ok(released.recv())));
    assert!((&mut busy).now_or_never().is_none());
    let mut writes = join_all((0..20).map(|_| storage.append(write())));
    assert!((&mut writes).now_or_never().is_none());
    drop(release);
    assert_eq!(writes.await, [true; 20]);
    assert_eq!((storage.stats().waiting, storage.stats().commits), (20, 1));
}

#[tokio::test]
async fn a_full_disk_refuses_writes_and_never_pretends_to_keep_one() {
    let (storage, _folder) = journal();
    let make_room = || (storage.writer).run(|owner| Ok(owner.store()?.leave_room_for(10)?));
    make_room().await.unwrap();
    let mut accepted = 0;
    while accepted < 10 && storage.append(write()).await {
        accepted += 1;
    }
    assert!((1..10).contains(&accepted));
    assert!(!storage.append(write()).await);
    let kept = storage.list(&Selection::All, 0, 99, false).await.unwrap();
    assert_eq!(kept.len(), accepted);

    make_room().await.unwrap();
    assert!(storage.append(write()).await);
}
