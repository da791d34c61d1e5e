//! A rate limit for each client address, and a bound on work in flight, on plain hyper.

use std::convert::Infallible;

use bytes::Bytes;
use floodwall::prelude::*;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tower::{BoxError, ServiceBuilder};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let limit = RateLimit::new("3/min".parse()?).per(client_ip());
    let slots = ConcurrencyLimit::new(100);

    let (listener, address) = floodwall_examples::listen().await?;
    tokio::spawn(async move {
        while let Ok((socket, peer)) = listener.accept().await {
            let service = ServiceBuilder::new()
                // hyper does not say who is calling, so put the address where `client_ip()` looks.
                .map_request(move |mut request: Request<Incoming>| {
                    request.extensions_mut().insert(peer);
                    request
                })
                .layer(limit.for_server())
                .layer(slots.for_server())
                .service_fn(hello);
            let service = TowerToHyperService::new(service);
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    });

    floodwall_examples::show_answers(address, 4).await?;
    Ok(())
}

async fn hello(_: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    Ok(Response::new("hello".into()))
}
