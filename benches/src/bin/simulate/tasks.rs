//! An executor that runs tasks in the order in which they were woken, and nothing else.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Poll, Wake, Waker};

pub(crate) struct Tasks<T> {
    tasks: HashMap<u64, Task<T>>,
    wake: Sender<u64>,
    woken: Receiver<u64>,
}

struct Task<T> {
    future: Pin<Box<dyn Future<Output = T>>>,
    waker: Waker,
}

struct WakeTask(u64, Sender<u64>);

impl Wake for WakeTask {
    fn wake(self: Arc<Self>) {
        // The receiver is gone only while the executor is being dropped.
        let _ = self.1.send(self.0);
    }
}

impl<T> Tasks<T> {
    pub(crate) fn new() -> Self {
        let (wake, woken) = channel();
        let tasks = HashMap::new();
        Self { tasks, wake, woken }
    }

    pub(crate) fn spawn(&mut self, id: u64, future: impl Future<Output = T> + 'static) {
        let waker = Waker::from(Arc::new(WakeTask(id, self.wake.clone())));
        waker.wake_by_ref();
        let future = Box::pin(future);
        self.tasks.insert(id, Task { future, waker });
    }

    pub(crate) fn wake(&self, id: u64) {
        if let Some(task) = self.tasks.get(&id) {
            task.waker.wake_by_ref();
        }
    }

    pub(crate) fn cancel(&mut self, id: u64) {
        self.tasks.remove(&id);
    }

    /// Runs woken tasks until one ends, or none is left.
    pub(crate) fn next_output(&mut self) -> Option<T> {
        while let Ok(id) = self.woken.try_recv() {
            let Some(task) = self.tasks.get_mut(&id) else {
                continue;
            };
            let poll = task
                .future
                .as_mut()
                .poll(&mut Context::from_waker(&task.waker));
            if let Poll::Ready(output) = poll {
                self.tasks.remove(&id);
                return Some(output);
            }
        }
        None
    }
}
