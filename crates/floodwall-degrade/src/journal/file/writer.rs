//! The thread that owns the file. All that is queued while one commit waits for the disk goes into
//! the next, so the cost of a sync is shared and a lone write is not held back.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{iter, mem};

use floodwall_core::BoxError;
use tokio::sync::oneshot;

use super::batch::{Batch, Change};
use super::owner::Owner;

const MAX_BATCH: usize = 1024;
/// How often a process that stands by tries to take the file.
const STANDBY_TICK: Duration = Duration::from_millis(50);
/// How soon a file that is gone is noticed, and deleted writes leave the log.
const TICK: Duration = Duration::from_secs(1);

pub(super) struct Writer {
    jobs: mpsc::Sender<Job>,
    thread: Option<JoinHandle<()>>,
}

enum Job {
    Change(Box<Change>, oneshot::Sender<()>),
    Run(Box<dyn FnOnce(&mut Owner) + Send>),
    Close(oneshot::Sender<()>),
    Stop,
}

impl Writer {
    pub(super) fn start(owner: Owner) -> std::io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let thread = thread::Builder::new().name("floodwall-journal".into());
        let thread = Some(thread.spawn(move || work(owner, &queue))?);
        Ok(Self { jobs, thread })
    }

    /// Says, once it knows, whether the change is on disk.
    pub(super) async fn change(&self, change: Change) -> bool {
        let job = |reply| Job::Change(Box::new(change), reply);
        self.ask(job).await.is_some()
    }

    /// Runs `task` on the thread, between transactions.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut Owner) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, BoxError> {
        let answer = self.ask(|reply| Job::Run(Box::new(move |owner| _ = reply.send(task(owner)))));
        answer.await.ok_or("the journal's thread has stopped")?
    }

    /// Commits what is queued, and lets go of the file.
    pub(super) async fn close(&self) {
        self.ask(Job::Close).await;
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

fn work(mut owner: Owner, queue: &mpsc::Receiver<Job>) {
    let (mut is_stopping, mut last_tick) = (false, Instant::now());
    while !is_stopping {
        let tick = match owner.is_standing_by() {
            true => STANDBY_TICK,
            false => TICK,
        };
        if last_tick.elapsed() >= tick {
            owner.secure();
            owner.forget_deleted();
            last_tick = Instant::now();
        }
        let first = match queue.recv_timeout(tick.saturating_sub(last_tick.elapsed())) {
            Ok(job) => job,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => break,
        };
        let mut batch = Batch::default();
        for job in iter::once(first).chain(queue.try_iter()).take(MAX_BATCH) {
            match job {
                Job::Change(change, reply) => batch.push(*change, reply),
                Job::Run(task) => task(&mut owner),
                Job::Close(reply) => {
                    mem::take(&mut batch).commit(&mut owner);
                    owner.close();
                    let _ = reply.send(());
                }
                Job::Stop => is_stopping = true,
            }
        }
        batch.commit(&mut owner);
    }
    owner.close();
}
