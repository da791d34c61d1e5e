use tower_layer::Layer;

use super::Gated;

/// Something that can be put round a service: a limit, a breaker, degradation or a whole policy.
///
/// The `for_*` methods are shorthands for [`layer_for`](Self::layer_for) with a protocol's defaults.
pub trait Mechanism {
    /// The tower layer for protocol `P`.
    type Layer<P>;

    /// A layer that shares this mechanism's state, and delivers its decisions through `protocol`.
    fn layer_for<P>(&self, protocol: P) -> Self::Layer<P>;
}

/// Puts a [`Gate`](crate::Gate) in front of services. All of them share the gate's state.
#[derive(Clone, Debug)]
pub struct GateLayer<G, P> {
    gate: G,
    protocol: P,
}

impl<G, P> GateLayer<G, P> {
    /// A layer in which `gate` decides and `protocol` delivers.
    pub fn new(gate: G, protocol: P) -> Self {
        Self { gate, protocol }
    }
}

impl<S, G: Clone, P: Clone> Layer<S> for GateLayer<G, P> {
    type Service = Gated<S, G, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Gated::new(inner, self.gate.clone(), self.protocol.clone())
    }
}
