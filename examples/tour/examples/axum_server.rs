//! A rate limit for each client address, and admission that puts gold customers first, on axum.

use axum::Router;
use axum::routing::get;
use floodwall::prelude::*;

#[tokio::main]
async fn main() -> Result<(), axum::BoxError> {
    let limit = RateLimit::new("3/min".parse()?).per(client_ip());
    let admission = Admission::default().class(1, attr("plan").is("gold"));

    // In axum the last layer is the outermost, so quota is checked before a slot is taken.
    let app = Router::new()
        .route("/", get("hello"))
        .layer(admission.for_server())
        .layer(limit.for_server());

    // This serves with `into_make_service_with_connect_info`, which `client_ip()` needs.
    let address = floodwall_examples::serve(app).await?;
    floodwall_examples::show_answers(address, 4).await?;
    Ok(())
}
