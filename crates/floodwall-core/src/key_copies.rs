use crate::Key;

/// The keys of a request that repeats a value with different contents: one for each combination.
///
/// The app may go by any copy, so a limit charges them all. Each part multiplies the keys so far:
/// if there were `n`, key `i` extends what was key `i % n`.
#[derive(Debug)]
pub struct KeyCopies<'a>(Option<Vec<Key<'a>>>);

impl<'a> KeyCopies<'a> {
    /// The most keys that one request is charged under.
    pub const MAX: usize = 8;

    /// The keys that `select` finds, or `None` if the request cannot be charged under all that it
    /// has. A selector that does not show its copies leaves the shared key.
    #[cold]
    pub fn find<E>(select: impl FnOnce(&mut Self) -> Result<(), E>) -> Option<Vec<Key<'a>>> {
        let mut copies = Self(Some(vec![Key::new()]));
        match select(&mut copies) {
            Ok(()) => copies.0,
            Err(_) => copies.0.map(|_| vec![Key::new()]),
        }
    }

    /// Adds a part that has these distinct values.
    pub fn push(&mut self, values: &[Key<'a>]) {
        let keys = self.0.take();
        self.0 = (keys.filter(|keys| keys.len() * values.len() <= Self::MAX)).map(|keys| {
            let mut longer = Vec::new();
            for value in values {
                for mut key in keys.iter().cloned() {
                    value.clone().append_to(&mut key);
                    longer.push(key);
                }
            }
            longer
        });
    }

    /// Notes a part that the app may also take to be absent, which no key stands for.
    pub fn refuse(&mut self) {
        self.0 = None;
    }
}
