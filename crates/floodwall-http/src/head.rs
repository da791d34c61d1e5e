use std::any::Any;
use std::net::{IpAddr, SocketAddr};

use http::header::AsHeaderName;
use http::{Extensions, HeaderMap, HeaderValue, Method, Request, Uri};
use http_body::Body;

use crate::Attrs;

/// An HTTP or gRPC request as gates see it, whatever its body's type.
///
/// Closures that select keys or test conditions take `&dyn Head`. Every `http::Request` is one.
pub trait Head: sealed::Sealed + 'static {
    /// The method.
    fn method(&self) -> &Method;

    /// The URI. Inside a nested axum router it lacks the prefix.
    fn uri(&self) -> &Uri;

    /// The headers, which for gRPC are the metadata.
    fn headers(&self) -> &HeaderMap;

    /// The headers, to be changed.
    fn headers_mut(&mut self) -> &mut HeaderMap;

    /// The extensions.
    fn extensions(&self) -> &Extensions;

    /// The extensions, to be changed.
    fn extensions_mut(&mut self) -> &mut Extensions;

    /// The body's length in bytes, if that is known before it is read.
    fn body_len(&self) -> Option<u64>;
}

impl dyn Head {
    /// The first header of this name.
    #[inline]
    pub fn header(&self, name: impl AsHeaderName) -> Option<&HeaderValue> {
        self.headers().get(name)
    }

    /// The whole path as it was sent, without the query, also inside a nested axum router.
    #[inline]
    pub fn full_path(&self) -> &str {
        #[cfg(feature = "axum")]
        if let Some(original) = self.extensions().get::<axum::extract::OriginalUri>() {
            return original.path();
        }
        self.uri().path()
    }

    /// The host and port as they were sent: the URI's, or else the first `Host` header's.
    pub fn host(&self) -> Option<&str> {
        match self.uri().authority() {
            Some(authority) => authority.as_str().rsplit('@').next(),
            None => self.header(http::header::HOST)?.to_str().ok(),
        }
    }

    /// The pattern that axum's router matched, such as `/users/{id}`.
    #[inline]
    pub fn route(&self) -> Option<&str> {
        #[cfg(feature = "axum")]
        if let Some(matched) = self.extensions().get::<axum::extract::MatchedPath>() {
            return Some(matched.as_str());
        }
        None
    }

    /// The address at the other end of the connection, which may be a proxy's. IPv4-mapped
    /// addresses are IPv4.
    ///
    /// It comes from the first of these extensions: axum's `ConnectInfo<SocketAddr>`, tonic's
    /// `TcpConnectInfo`, a plain `SocketAddr`, and axum's `MockConnectInfo<SocketAddr>`.
    #[inline]
    pub fn peer_ip(&self) -> Option<IpAddr> {
        peer(self.extensions()).map(|peer| peer.ip().to_canonical())
    }

    /// The value that the app gave this name in the request's [`Attrs`].
    #[inline]
    pub fn attr(&self, name: &str) -> Option<&str> {
        self.extensions().get::<Attrs>()?.get(name)
    }
}

impl<B: Body + 'static> Head for Request<B> {
    #[inline]
    fn method(&self) -> &Method {
        self.method()
    }

    #[inline]
    fn uri(&self) -> &Uri {
        self.uri()
    }

    #[inline]
    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    #[inline]
    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }

    #[inline]
    fn extensions(&self) -> &Extensions {
        self.extensions()
    }

    #[inline]
    fn extensions_mut(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }

    #[inline]
    fn body_len(&self) -> Option<u64> {
        self.body().size_hint().exact()
    }
}

impl<B: 'static> sealed::Sealed for Request<B> {
    fn body_as_any(&mut self) -> &mut dyn Any {
        self.body_mut()
    }
}

#[inline]
pub(crate) fn peer(extensions: &Extensions) -> Option<&SocketAddr> {
    #[cfg(feature = "axum")]
    use axum::extract::connect_info::{ConnectInfo, MockConnectInfo};

    #[cfg(feature = "axum")]
    if let Some(ConnectInfo(peer)) = extensions.get() {
        return Some(peer);
    }
    #[cfg(feature = "tonic")]
    if let Some(info) = extensions.get::<tonic::transport::server::TcpConnectInfo>()
        && let Some(peer) = &info.remote_addr
    {
        return Some(peer);
    }
    if let Some(peer) = extensions.get() {
        return Some(peer);
    }
    #[cfg(feature = "axum")]
    if let Some(MockConnectInfo(peer)) = extensions.get() {
        return Some(peer);
    }
    None
}

mod sealed {
    #[expect(unnameable_types, reason = "it seals `Head`")]
    pub trait Sealed {
        /// The body, for the code that reads it and puts back one of the same type.
        #[doc(hidden)]
        fn body_as_any(&mut self) -> &mut dyn std::any::Any;
    }
}
