//! The handlers, which are the same with and without protection.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{BoxError, Json, Router};
use serde_json::{Value, json};
use tower::util::BoxCloneSyncService;
use tower::{Service, ServiceExt};

use super::Database;
use super::payments::Charge;

const REVIEWS_SHOWN: usize = 10;

#[derive(Clone)]
struct Backends {
    database: Database,
    payments: BoxCloneSyncService<Charge, (), BoxError>,
}

pub(super) fn router<P>(database: Database, payments: P) -> Router
where
    P: Service<Charge, Response = (), Future: Send> + Clone + Send + Sync + 'static,
    P::Error: Into<BoxError>,
{
    let payments = BoxCloneSyncService::new(payments.map_err(Into::into));
    Router::new()
        .route("/healthz", get("ok"))
        .route("/cart", post(save_step))
        .route("/delivery", post(save_step))
        .route("/checkout", post(checkout))
        .route("/products/{id}", get(product))
        .route("/products/{id}/reviews", get(reviews))
        .route("/reviews", post(add_review))
        .with_state(Backends { database, payments })
}

/// A step of a purchase before the checkout. What it would write is of no interest here.
async fn save_step(State(shop): State<Backends>) -> StatusCode {
    shop.database.query(|_| StatusCode::NO_CONTENT).await
}

async fn checkout(State(shop): State<Backends>) -> (StatusCode, Json<Value>) {
    let order = shop.database.query(|tables| {
        tables.orders += 1;
        tables.orders
    });
    let order = order.await;
    let (status, payment) = match shop.payments.oneshot(Charge).await {
        Ok(()) => (StatusCode::CREATED, "paid"),
        Err(_) => (StatusCode::ACCEPTED, "by invoice"),
    };
    (status, Json(json!({ "order": order, "payment": payment })))
}

async fn product(State(shop): State<Backends>, Path(id): Path<u32>) -> Json<Value> {
    let row = move |_: &mut _| json!({ "id": id, "name": format!("Umbrella no. {id}") });
    Json(shop.database.query(row).await)
}

async fn reviews(State(shop): State<Backends>, Path(id): Path<u32>) -> Json<Vec<String>> {
    let shown = shop.database.query(move |tables| {
        let reviews = tables.reviews.get(&id).into_iter().flatten();
        reviews.take(REVIEWS_SHOWN).cloned().collect()
    });
    Json(shown.await)
}

async fn add_review(
    State(shop): State<Backends>,
    Json((product, text)): Json<(u32, String)>,
) -> StatusCode {
    let insert = shop
        .database
        .query(move |tables| tables.reviews.entry(product).or_default().insert(text));
    insert.await;
    StatusCode::CREATED
}
