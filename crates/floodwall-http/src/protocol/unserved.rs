use http::Extensions;

/// Tells a gate's refusal of this very request from one that a handler has passed on.
///
/// floodwall-degrade puts it in the extensions of a write that it could defer, and
/// [`Server`](super::Server) in those of the response with which it refuses such a write.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unserved {
    /// The app begins right behind the next gate.
    UntilNextGate,
    /// Any number of gates may stand before the app.
    UntilLastGate,
}

impl Unserved {
    /// Whether a request that has come to a gate has yet to reach the app.
    #[inline]
    pub(super) fn holds(request: &mut Extensions) -> bool {
        match request.get() {
            Some(Self::UntilNextGate) => request.remove::<Self>().is_some(),
            mark => mark.is_some(),
        }
    }
}
