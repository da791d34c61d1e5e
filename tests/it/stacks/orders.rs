//! Each of the 120 orders of the five layers works on axum, with no `HandleErrorLayer`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::{Router, routing};
use floodwall::breaker::State;
use floodwall::prelude::*;
use floodwall_tests::{get, text};
use http::StatusCode;
use tower::ServiceExt;

use super::five::Five;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Rate,
    Concurrency,
    Admission,
    Breaker,
    Degrade,
}

fn orders(kinds: &[Kind]) -> Vec<Vec<Kind>> {
    if kinds.is_empty() {
        return vec![Vec::new()];
    }
    let starting_with = |first: &Kind| {
        let rest: Vec<_> = kinds.iter().copied().filter(|kind| kind != first).collect();
        let first = *first;
        orders(&rest)
            .into_iter()
            .map(move |order| [vec![first], order].concat())
    };
    kinds.iter().flat_map(starting_with).collect()
}

struct Stack {
    /// Innermost first.
    order: Vec<Kind>,
    five: Five,
    app: Router,
    broken: Arc<AtomicBool>,
}

impl Stack {
    fn in_every_order() -> Vec<Self> {
        use Kind::*;
        let orders = orders(&[Rate, Concurrency, Admission, Breaker, Degrade]);
        assert_eq!(orders.len(), 120);
        orders.into_iter().map(Self::new).collect()
    }

    fn new(order: Vec<Kind>) -> Self {
        let (five, broken) = (Five::new(), Arc::new(AtomicBool::new(false)));
        let is_broken = broken.clone();
        let handler = routing::get(async move || match is_broken.load(Ordering::Relaxed) {
            true => (StatusCode::INTERNAL_SERVER_ERROR, "broken"),
            false => (StatusCode::OK, "live"),
        });
        let app = Router::new()
            .route("/pay", handler.clone())
            .route("/reviews", handler);
        let app = order.iter().fold(app, |app, kind| match kind {
            Kind::Rate => app.layer(five.rate.for_server()),
            Kind::Concurrency => app.layer(five.concurrency.for_server()),
            Kind::Admission => app.layer(five.admission.for_server()),
            Kind::Breaker => app.layer(five.breaker.for_server()),
            Kind::Degrade => app.layer(five.degrade.for_server()),
        });
        Self {
            order,
            five,
            app,
            broken,
        }
    }

    fn degrades(&self, refuser: Kind) -> bool {
        let place = |kind| self.order.iter().position(|other| *other == kind);
        place(Kind::Degrade) > place(refuser)
    }

    async fn expect(&self, path: &str, status: u16, body: &str) {
        let response = self.app.clone().oneshot(get(path)).await.unwrap();
        assert_eq!(response.status(), status, "{path} in {:?}", self.order);
        assert!(
            text(response).await.contains(body),
            "{path} in {:?}",
            self.order
        );
        assert_eq!(self.five.in_flight(), [0, 0], "{:?}", self.order);
    }

    /// `refuser` refuses, and only a degradation layer outside it has something to offer instead.
    async fn expect_refusals_by(&self, refuser: Kind, reason: &str) {
        self.expect("/pay", 503, reason).await;
        match self.degrades(refuser) {
            true => self.expect("/reviews", 200, "live").await,
            false => self.expect("/reviews", 503, reason).await,
        }
    }
}

#[tokio::test]
async fn a_spent_quota_is_429_and_neither_degrades_nor_opens_the_circuit() {
    for stack in Stack::in_every_order() {
        stack.expect("/reviews", 200, "live").await;
        stack.five.spend_quota();
        for _ in 0..25 {
            stack.expect("/reviews", 429, "rate-limited").await;
        }
        assert_eq!(stack.five.breaker.stats().failed, 0);
        stack.five.clock.advance(Duration::from_secs(1));
        stack.expect("/pay", 200, "live").await;
    }
}

#[tokio::test]
async fn overload_is_503_or_a_stale_copy_and_does_not_open_the_circuit() {
    for stack in Stack::in_every_order() {
        let Five {
            concurrency,
            admission,
            breaker,
            ..
        } = &stack.five;
        stack.expect("/reviews", 200, "live").await;

        concurrency
            .reconfigure(ConcurrencyLimitConfig::new(0))
            .unwrap();
        stack
            .expect_refusals_by(Kind::Concurrency, "overloaded")
            .await;
        concurrency
            .reconfigure(ConcurrencyLimitConfig::new(1))
            .unwrap();

        admission
            .reconfigure(AdmissionConfig::default().limit(0))
            .unwrap();
        stack
            .expect_refusals_by(Kind::Admission, "overloaded")
            .await;
        admission
            .reconfigure(AdmissionConfig::default().limit(1))
            .unwrap();

        assert_eq!(breaker.stats().failed, 0);
        stack.expect("/pay", 200, "live").await;
    }
}

#[tokio::test]
async fn failures_open_the_circuit_and_recovery_closes_it() {
    for stack in Stack::in_every_order() {
        stack.expect("/reviews", 200, "live").await;
        stack.broken.store(true, Ordering::Relaxed);
        for _ in 0..10 {
            stack.expect("/pay", 500, "broken").await;
        }
        stack
            .expect_refusals_by(Kind::Breaker, "circuit-open")
            .await;

        stack.broken.store(false, Ordering::Relaxed);
        stack.five.clock.advance(Duration::from_secs(10));
        for _ in 0..3 {
            stack.expect("/pay", 200, "live").await;
        }
        assert_eq!(
            stack.five.breaker.state(),
            State::Closed,
            "{:?}",
            stack.order
        );
    }
}
