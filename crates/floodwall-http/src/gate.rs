use std::fmt;
use std::sync::Arc;

use floodwall_core::{Call, Decision, Gate};

use crate::Head;

/// Any gate for HTTP requests, with its type hidden.
///
/// A gate whose type names `dyn Head` goes into a layer as an `HttpGate`. Otherwise rustc fails to
/// prove that an `async` block which awaits the service is `Send`, and reports that an
/// implementation is "not general enough".
#[derive(Clone)]
pub struct HttpGate(Arc<dyn Gate<dyn Head> + Send + Sync>);

impl HttpGate {
    /// Hides the type of `gate`.
    pub fn new(gate: impl Gate<dyn Head> + Send + Sync + 'static) -> Self {
        Self(Arc::new(gate))
    }
}

impl Gate<dyn Head> for HttpGate {
    #[inline]
    fn admit(&self, request: &mut dyn Head, call: Call) -> Decision {
        self.0.admit(request, call)
    }
}

impl fmt::Debug for HttpGate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpGate").finish_non_exhaustive()
    }
}
