//! What threads meet on. In unit tests these are loom's, so the model check runs the real code.

#[cfg(test)]
pub(crate) use loom::sync::atomic::AtomicU64;
#[cfg(not(test))]
pub(crate) use {parking_lot::Mutex, std::sync::atomic::AtomicU64};

#[cfg(test)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

#[cfg(test)]
impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }
}
