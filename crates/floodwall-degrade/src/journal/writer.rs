//! The thread that owns the file. All that is queued while one commit waits for the disk goes into
//! the next, so the cost of a sync is shared and a lone write is not held back.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::{iter, mem};

use floodwall_core::BoxError;
use tokio::sync::oneshot;

use super::index::JournalIndex;
use super::store::{AttemptResult, Store};
use super::write::Write;

type Task = Box<dyn FnOnce(&Store, &JournalIndex) + Send>;

const MAX_BATCH: usize = 1024;

pub(crate) struct Writer {
    jobs: mpsc::Sender<Job>,
    index: Arc<JournalIndex>,
    thread: Option<JoinHandle<()>>,
}

enum Job {
    Append(Box<Write>, oneshot::Sender<()>),
    Settle(i64, AttemptResult, oneshot::Sender<()>),
    Run(Task),
    Stop,
}

/// The changes that go into one transaction. A reply that is dropped says that it failed.
#[derive(Default)]
struct Batch {
    appends: Vec<(Box<Write>, oneshot::Sender<()>)>,
    settles: Vec<(i64, AttemptResult, oneshot::Sender<()>)>,
}

impl Writer {
    pub(crate) fn start(store: Store) -> Result<Self, BoxError> {
        let index = Arc::new(JournalIndex::default());
        store.each_summary(|summary| index.found(&summary))?;
        let (jobs, queue) = mpsc::channel();
        let theirs = Arc::clone(&index);
        let thread = thread::Builder::new().name("floodwall-journal".into());
        let thread = Some(thread.spawn(move || work(&store, &theirs, &queue))?);
        Ok(Self {
            jobs,
            index,
            thread,
        })
    }

    pub(crate) fn index(&self) -> &JournalIndex {
        &self.index
    }

    /// Says, once it knows, whether the write is on disk.
    pub(crate) async fn append(&self, write: Write) -> bool {
        self.index.reserve(write.size())
            && (self.ask(|reply| Job::Append(Box::new(write), reply)).await).is_some()
    }

    /// Says, once it knows, whether the write's fate is on disk.
    pub(crate) async fn settle(&self, position: i64, result: AttemptResult) -> bool {
        (self.ask(|reply| Job::Settle(position, result, reply)).await).is_some()
    }

    /// Runs `task` on the thread, between transactions.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        task: impl FnOnce(&Store, &JournalIndex) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, BoxError> {
        let answer = self.ask(|reply| {
            Job::Run(Box::new(move |store, index| {
                let _ = reply.send(task(store, index));
            }))
        });
        Ok(answer.await.ok_or("the journal's thread has stopped")??)
    }

    async fn ask<T>(&self, job: impl FnOnce(oneshot::Sender<T>) -> Job) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.jobs.send(job(reply)).ok()?;
        answer.await.ok()
    }
}

impl Drop for Writer {
    /// Waits until the file is closed, so that it can be opened again at once.
    fn drop(&mut self) {
        let _ = self.jobs.send(Job::Stop);
        // A waker that the thread drops can own the last handle.
        let is_other = |thread: &mut JoinHandle<()>| thread.thread().id() != thread::current().id();
        if let Some(thread) = self.thread.take_if(is_other) {
            let _ = thread.join();
        }
    }
}

fn work(store: &Store, index: &JournalIndex, queue: &mpsc::Receiver<Job>) {
    let mut stopping = false;
    while !stopping && let Ok(first) = queue.recv() {
        let mut batch = Batch::default();
        for job in iter::once(first).chain(queue.try_iter()).take(MAX_BATCH) {
            match job {
                Job::Append(write, reply) => batch.appends.push((write, reply)),
                Job::Settle(position, result, reply) => {
                    batch.settles.push((position, result, reply))
                }
                Job::Run(task) => task(store, index),
                Job::Stop => stopping = true,
            }
        }
        batch.commit(store, index);
    }
}

impl Batch {
    fn commit(self, store: &Store, index: &JournalIndex) {
        if self.appends.is_empty() && self.settles.is_empty() {
            return;
        }
        let committed = store.commit(|| {
            let appends = self.appends.iter().map(|(write, _)| store.append(write));
            let settles = (self.settles.iter()).map(|(at, result, _)| store.settle(*at, result));
            Ok((
                appends.collect::<Result<_, _>>()?,
                settles.collect::<Result<_, _>>()?,
            ))
        });
        let (appended, settled): (Vec<_>, Vec<_>) = match committed {
            Ok(summaries) => summaries,
            Err(error) => return self.fail(&error, store, index),
        };
        appended.iter().for_each(|summary| index.appended(summary));
        for ((_, result, _), summary) in self.settles.iter().zip(settled) {
            summary.inspect(|summary| index.settled(summary, result));
        }
        index.committed();
        let appended = self.appends.into_iter().map(|(_, reply)| reply);
        for reply in appended.chain(self.settles.into_iter().map(|(.., reply)| reply)) {
            let _ = reply.send(());
        }
    }

    /// Refuses the new writes. The rest is tried alone, as it may be what frees a full disk.
    fn fail(mut self, error: &rusqlite::Error, store: &Store, index: &JournalIndex) {
        if self.appends.is_empty() {
            return tracing::error!(%error, "the journal cannot record that writes have run");
        }
        for (write, _reply) in mem::take(&mut self.appends) {
            if index.not_appended(write.size()) {
                tracing::error!(%error, "the journal cannot be written, so writes are refused");
            }
        }
        self.commit(store, index);
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use floodwall_http::ForHttp;
    use futures_util::FutureExt;
    use futures_util::future::join_all;
    use http::{Request, Response, StatusCode};
    use http_body_util::Full;
    use tower::{Layer, ServiceExt, service_fn};

    use crate::{DegradeConfig, Journal, Selection, Tier, Writes};

    /// A journal that nothing drains, and a function that posts a write to it.
    fn journal() -> (Journal, impl AsyncFn() -> StatusCode) {
        let folder = tempfile::tempdir().unwrap();
        let config = DegradeConfig::new().tier(Tier::new("all", 3).writes(Writes::Defer));
        let degrade = config
            .journal(folder.path().join("j"))
            .keep(2)
            .build()
            .unwrap();
        let app = service_fn(async |_| Ok::<_, Infallible>(Response::new(String::new())));
        let app = degrade.for_server().layer(app);
        let kept = (degrade.run_deferred(app.clone()), folder);
        let post = async move || {
            let _ = &kept;
            let request = Request::post("/")
                .body(Full::from(vec![0; 10_000]))
                .unwrap();
            app.clone().oneshot(request).await.unwrap().status()
        };
        (degrade.journal().unwrap(), post)
    }

    #[tokio::test]
    async fn writes_that_arrive_while_the_thread_is_busy_share_a_commit_and_get_no_202_before_it() {
        let (journal, post) = journal();
        let (release, released) = std::sync::mpsc::channel::<()>();
        let mut busy = Box::pin(journal.run(move |_, _| Ok(released.recv())));
        assert!((&mut busy).now_or_never().is_none());
        let mut writes = join_all((0..20).map(|_| post()));
        assert!((&mut writes).now_or_never().is_none());
        drop(release);
        assert_eq!(writes.await, [StatusCode::ACCEPTED; 20]);
        assert_eq!((journal.stats().waiting, journal.stats().commits), (20, 1));
    }

    #[tokio::test]
    async fn a_full_disk_gives_503_and_never_a_false_202() {
        let (journal, post) = journal();
        journal
            .run(|store, _| store.leave_room_for(10))
            .await
            .unwrap();
        let mut accepted = 0;
        while accepted < 10 && post().await == StatusCode::ACCEPTED {
            accepted += 1;
        }
        assert!((1..10).contains(&accepted));
        assert_eq!(post().await, StatusCode::SERVICE_UNAVAILABLE);
        assert_eq!(
            journal.list(Selection::All, 0, 99).await.unwrap().len(),
            accepted
        );

        journal
            .run(|store, _| store.leave_room_for(10))
            .await
            .unwrap();
        assert_eq!(post().await, StatusCode::ACCEPTED);
    }
}
