use std::borrow::Cow;
use std::fmt;

/// What the app knows about a request, such as who is calling. [`attr`](crate::attr) selects from it.
///
/// The authentication layer usually puts it in the request's extensions. Callers cannot set it, so
/// it is the safe ground for a privilege.
///
/// ```
/// use floodwall_http::Attrs;
///
/// let mut request = http::Request::new(());
/// request.extensions_mut().insert(Attrs::new().with("user", "ada").with("plan", "gold"));
///
/// // A later layer adds to it.
/// request.extensions_mut().get_or_insert_default::<Attrs>().insert("region", "eu");
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Attrs {
    /// In order of name, so that equal sets compare and iterate alike.
    pairs: Vec<(Cow<'static, str>, String)>,
}

impl Attrs {
    /// No attributes.
    pub const fn new() -> Self {
        Self { pairs: Vec::new() }
    }

    /// The same attributes, with `name` set to `value`.
    #[must_use]
    pub fn with(mut self, name: impl Into<Cow<'static, str>>, value: impl Into<String>) -> Self {
        self.insert(name, value);
        self
    }

    /// Sets `name` to `value`, in place of any value it had.
    pub fn insert(&mut self, name: impl Into<Cow<'static, str>>, value: impl Into<String>) {
        let name = name.into();
        match self.position(&name) {
            Ok(at) => self.pairs[at].1 = value.into(),
            Err(at) => self.pairs.insert(at, (name, value.into())),
        }
    }

    /// Removes `name`, and returns its value.
    pub fn remove(&mut self, name: &str) -> Option<String> {
        Some(self.pairs.remove(self.position(name).ok()?).1)
    }

    /// The value of `name`.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|pair| pair.0 == name).map(|pair| pair.1)
    }

    /// The names and values, in order of name.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.pairs.iter().map(|(name, value)| (&**name, &**value))
    }

    /// How many attributes there are.
    pub fn len(&self) -> usize {
        self.pairs.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.pairs.binary_search_by(|pair| (*pair.0).cmp(name))
    }
}

impl<N: Into<String>, V: Into<String>> Extend<(N, V)> for Attrs {
    fn extend<I: IntoIterator<Item = (N, V)>>(&mut self, pairs: I) {
        for (name, value) in pairs {
            self.insert(name.into(), value);
        }
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Attrs {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut attrs = Self::new();
        attrs.extend(pairs);
        attrs
    }
}

impl fmt::Debug for Attrs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
