//! Impls that can never apply. They are there so that the compiler's error names the fix.

use std::convert::Infallible;

pub use tower_layer::Layer;

use crate::Error;

/// What a mechanism asks of a service, when it is used as a layer itself.
#[diagnostic::on_unimplemented(
    message = "a floodwall mechanism is not a layer until it knows what it wraps",
    label = "add `.for_server()` for axum, hyper and tonic servers",
    note = "for others there are `for_http_client()`, `for_grpc_client()`, `for_reqwest()` and `for_service()`"
)]
pub trait ChooseProtocol {}

/// Gives a mechanism the impl of [`Layer`] that reports a missing `for_*`.
#[doc(hidden)]
#[macro_export]
macro_rules! needs_protocol {
    ($mechanism:ident $(<$($parameter:ident $(: ?$unsized:ident)?),*>)?) => {
        #[doc(hidden)]
        impl<S: $crate::__private::mistakes::ChooseProtocol $($(, $parameter $(: ?$unsized)?)*)?> $crate::__private::mistakes::Layer<S>
            for $mechanism $(<$($parameter),*>)?
        {
            type Service = S;

            fn layer(&self, inner: S) -> S {
                inner
            }
        }
    };
}

/// What a router asks, when it is given a layer whose refusals are errors.
#[diagnostic::on_unimplemented(
    message = "this floodwall layer refuses with an error, and a server needs a response",
    label = "use `for_server()` in place of `for_service()` or a client's method"
)]
pub trait OnServer<'a> {
    /// Never called.
    fn never() -> Infallible;
}

// The lifetime keeps the compiler from rejecting a bound that it can see is false.
#[doc(hidden)]
impl From<Error> for Infallible
where
    for<'a> Self: OnServer<'a>,
{
    fn from(_: Error) -> Self {
        <Self as OnServer>::never()
    }
}
