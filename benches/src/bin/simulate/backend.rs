//! A pool of workers with an unbounded queue, which finishes work even if its caller has gone.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet, VecDeque};
use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::task::Poll;

use floodwall::core::Timestamp;
use std::time::Duration;

#[derive(Clone, Copy)]
pub(crate) struct Job {
    pub(crate) id: u64,
    pub(crate) top: bool,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// It takes a worker for this many seconds.
    Work(f64),
    InstantError,
    HealthCheck,
    Hangs,
}

#[derive(Default)]
pub(crate) struct Backend {
    queue: VecDeque<(u64, f64)>,
    running: BinaryHeap<Reverse<(Timestamp, u64)>>,
    done: HashSet<u64>,
}

impl Backend {
    /// The answer to `job`. It sets no waker: whoever calls [`finish`](Self::finish) polls it.
    pub(crate) fn call(
        backend: Rc<RefCell<Self>>,
        job: Job,
    ) -> impl Future<Output = io::Result<()>> {
        if let Kind::Work(work) = job.kind {
            backend.borrow_mut().push(job.id, work);
        }
        poll_fn(move |_| match job.kind {
            Kind::InstantError => Poll::Ready(Err(io::ErrorKind::Other.into())),
            Kind::HealthCheck => Poll::Ready(Ok(())),
            Kind::Work(_) if backend.borrow().done.contains(&job.id) => Poll::Ready(Ok(())),
            Kind::Work(_) | Kind::Hangs => Poll::Pending,
        })
    }

    /// Queues another program's work.
    pub(crate) fn push(&mut self, id: u64, work: f64) {
        self.queue.push_back((id, work));
    }

    /// Gives queued work to those of `workers` that are idle.
    pub(crate) fn start(&mut self, workers: usize, thrashes: bool, now: Timestamp) {
        self.done.clear();
        while self.running.len() < workers {
            let pools = (self.running.len() + self.queue.len()) as f64 / workers as f64;
            let Some((id, work)) = self.queue.pop_front() else {
                return;
            };
            let drag = if thrashes {
                1.0 + 0.1 * (pools - 1.0).max(0.0)
            } else {
                1.0
            };
            let ends = now + Duration::from_secs_f64(work * drag);
            self.running.push(Reverse((ends, id)));
        }
    }

    pub(crate) fn next_finish(&self) -> Option<Timestamp> {
        self.running.peek().map(|Reverse((ends, _))| *ends)
    }

    /// Ends a job that is due, and returns its id.
    pub(crate) fn finish(&mut self, now: Timestamp) -> Option<u64> {
        self.next_finish().filter(|ends| *ends <= now)?;
        let Reverse((_, id)) = self.running.pop()?;
        self.done.insert(id);
        Some(id)
    }
}
