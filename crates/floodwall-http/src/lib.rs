//! floodwall for anything built on the `http` crate: axum, hyper and tonic.
//!
//! [`ForHttp`] gives every mechanism its `for_server()` and `for_http_client()` layers. Gates see a
//! request as a [`Head`], whatever its body's type.

mod head;
mod protocol;

pub use self::head::Head;
pub use self::protocol::{
    ForHttp, HttpClient, RANK_HEADER, Refusal, ResponseBody, Server, Substituted, grpc, retry_after,
};
