//! The lock. In unit tests it is loom's, so the model check runs the real code.

use std::ops::DerefMut;

#[cfg(test)]
pub(crate) use loom::sync::Mutex;
#[cfg(not(test))]
pub(crate) use parking_lot::Mutex;

#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> impl DerefMut<Target = T> {
    let guard = mutex.lock();
    #[cfg(test)]
    let guard = guard.unwrap();
    guard
}
