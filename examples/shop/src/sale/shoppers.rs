use std::time::Duration;

use anyhow::Result;
use axum::body::Body;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::shop::{Customer, Plan, Replica, Shop};

pub(super) const PATIENCE: Duration = Duration::from_secs(1);
/// The requests of a purchase, each of which goes to any replica, and the time between them.
const PURCHASE: [&str; 3] = ["/cart", "/delivery", "/checkout"];
const THINKING: Duration = Duration::from_millis(300);
const CUSTOMERS: u32 = 50_000;
const PRODUCTS: u32 = 30;
/// HTTP/2 connections. Each carries 200 requests at once, so the client needs few file descriptors.
const CONNECTIONS: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Errand {
    Purchase,
    Browse,
    ReadReviews,
    WriteReview,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Answered,
    Degraded,
    Refused,
    TimedOut,
    Failed,
}

impl Ending {
    fn is_served(self) -> bool {
        matches!(self, Self::Answered | Self::Degraded)
    }
}

pub(super) struct Review {
    pub(super) product: u32,
    pub(super) text: String,
}

/// What a customer came for, and what became of it.
pub(super) struct Visit {
    pub(super) errand: Errand,
    pub(super) plan: Plan,
    /// How each request ended, and its latency.
    pub(super) requests: Vec<(Ending, Duration)>,
    review: Option<Review>,
}

impl Visit {
    pub(super) fn was_served(&self) -> bool {
        self.requests.iter().all(|(ending, _)| ending.is_served())
    }

    /// The review that the shop promised to store.
    pub(super) fn accepted_review(self) -> Option<Review> {
        let served = self.was_served();
        self.review.filter(|_| served)
    }
}

/// Makes the same visits, in the same order, in every sale.
pub(super) struct Shoppers {
    /// Each is for one replica, whose origin is beside it.
    clients: Vec<(Client<HttpConnector, Body>, String)>,
    random: fastrand::Rng,
}

impl Shoppers {
    pub(super) fn new(shop: &Shop) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = |replica: &Replica| {
            let client = Client::builder(TokioExecutor::new())
                .http2_only(true)
                .build(connector.clone());
            (client, replica.url(""))
        };
        let connections = CONNECTIONS.next_multiple_of(shop.replicas.len());
        Self {
            clients: shop
                .replicas
                .iter()
                .cycle()
                .take(connections)
                .map(client)
                .collect(),
            random: fastrand::Rng::with_seed(2),
        }
    }

    /// One customer's visit, which ends at the first request that is not served. Latency counts from
    /// `due`, so that a client which falls behind hides nothing.
    pub(super) fn next_visit(
        &mut self,
        due: Instant,
    ) -> Result<impl Future<Output = Visit> + use<>> {
        let customer = Customer(self.random.u32(..CUSTOMERS));
        let product = self.random.u32(1..=PRODUCTS);
        let (errand, method, paths) = match self.random.u8(..100) {
            ..5 => (Errand::Purchase, "POST", PURCHASE.map(String::from).into()),
            5..59 => (Errand::Browse, "GET", vec![format!("/products/{product}")]),
            59..96 => (
                Errand::ReadReviews,
                "GET",
                vec![format!("/products/{product}/reviews")],
            ),
            96.. => (Errand::WriteReview, "POST", vec!["/reviews".into()]),
        };
        let review = (errand == Errand::WriteReview).then(|| Review {
            product,
            text: format!("Kept me dry ({})", fastrand::u64(..)),
        });
        let body = review
            .as_ref()
            .map(|review| json!([product, review.text]).to_string());
        let mut steps = Vec::new();
        for path in paths {
            let (client, origin) = self.clients[self.random.usize(..self.clients.len())].clone();
            let request = Request::builder()
                .method(method)
                .uri(format!("{origin}{path}"))
                .header(AUTHORIZATION, customer.token())
                .header(CONTENT_TYPE, "application/json")
                .body(body.clone().map(Body::from).unwrap_or_default())?;
            steps.push((client, request));
        }

        Ok(async move {
            let (mut due, mut requests) = (due, Vec::new());
            for (client, request) in steps {
                sleep_until(due).await;
                let ending = match timeout_at(due + PATIENCE, send(client, request)).await {
                    Ok(ending) => ending.unwrap_or(Ending::Failed),
                    Err(_) => Ending::TimedOut,
                };
                requests.push((ending, due.elapsed()));
                if !ending.is_served() {
                    break;
                }
                due = Instant::now() + THINKING;
            }
            Visit {
                errand,
                plan: customer.plan(),
                requests,
                review,
            }
        })
    }
}

async fn send(client: Client<HttpConnector, Body>, request: Request<Body>) -> Result<Ending> {
    let (head, body) = client.request(request).await?.into_parts();
    body.collect().await?;
    Ok(match head.status {
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Ending::Refused,
        status if !status.is_success() => Ending::Failed,
        StatusCode::ACCEPTED => Ending::Degraded,
        _ if head.headers.contains_key("floodwall-degraded") => Ending::Degraded,
        _ => Ending::Answered,
    })
}
