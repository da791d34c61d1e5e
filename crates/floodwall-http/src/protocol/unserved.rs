/// Tells a gate's refusal of this very request from one that a handler has passed on.
///
/// floodwall-degrade puts it in the extensions of a write that it could defer, and
/// [`Server`](super::Server) in those of the response with which it refuses such a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unserved;
