//! One node of a fleet: a guard with its admin.

use floodwall_admin::{Admin, Applied, ControlError};
use floodwall_core::{Permit, Rejection};
use floodwall_guard::Guard;
use http::{Method, Request};

pub(crate) struct Site {
    pub(crate) guard: Guard,
    pub(crate) admin: Admin,
}

/// A policy under which a busy machine causes no fallback. `rules` are lines of dotted keys.
pub(crate) fn policy(url: &str, rules: &str) -> String {
    format!("version = 1\nstore.url = '{url}'\nstore.timeout = '10s'\n{rules}")
}

impl Site {
    pub(crate) fn new(url: &str, rules: &str) -> Self {
        Self::with_policy(&policy(url, rules))
    }

    pub(crate) fn with_policy(policy: &str) -> Self {
        let guard = Guard::from_toml(policy).unwrap();
        let admin = Admin::new(&guard);
        Self { guard, admin }
    }

    pub(crate) async fn control(&self, json: &str) -> Result<Applied, ControlError> {
        self.admin.apply(serde_json::from_str(json).unwrap()).await
    }

    /// Starts a request, which is in flight until the permit is dropped.
    pub(crate) async fn hold(&self, path: &str) -> Result<Permit, Rejection> {
        self.start(Method::GET, path).await
    }

    pub(crate) async fn get(&self, path: &str) -> u16 {
        status(&self.hold(path).await)
    }

    pub(crate) async fn post(&self, path: &str) -> u16 {
        status(&self.start(Method::POST, path).await)
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.guard.degrade().stats().read_only.on
    }

    /// What the status lists as set by hand.
    pub(crate) fn overrides(&self) -> Vec<String> {
        let all = self.admin.status().overrides.into_iter();
        all.map(|one| one.description).collect()
    }

    async fn start(&self, method: Method, path: &str) -> Result<Permit, Rejection> {
        let request = Request::builder().method(method).uri(path);
        self.guard
            .acquire(&mut request.body(String::new()).unwrap())
            .await
    }
}

pub(crate) fn status(result: &Result<Permit, Rejection>) -> u16 {
    match result {
        Ok(_) => 200,
        Err(refusal) if refusal.reason().is_quota() => 429,
        Err(_) => 503,
    }
}
