use std::any::Any;

use http::header::AsHeaderName;
use http::{Extensions, HeaderMap, HeaderValue, Method, Request, Uri};
use http_body::Body;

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

mod sealed {
    #[expect(unnameable_types, reason = "it seals `Head`")]
    pub trait Sealed {
        /// The body, for the code that reads it and puts back one of the same type.
        #[doc(hidden)]
        fn body_as_any(&mut self) -> &mut dyn std::any::Any;
    }
}
