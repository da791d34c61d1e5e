use axum::extract::Request;
use axum::http::header::AUTHORIZATION;
use floodwall::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Plan {
    Gold,
    Free,
}

impl Plan {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Gold => "gold",
            Self::Free => "free",
        }
    }
}

/// One customer in five is on the gold plan.
#[derive(Clone, Copy)]
pub(crate) struct Customer(pub(crate) u32);

impl Customer {
    pub(crate) fn plan(self) -> Plan {
        match self.0 % 5 {
            0 => Plan::Gold,
            _ => Plan::Free,
        }
    }

    /// A real shop would sign this.
    pub(crate) fn token(self) -> String {
        format!("Bearer {}", self.0)
    }

    fn from_token(token: &str) -> Option<Self> {
        token.strip_prefix("Bearer ")?.parse().ok().map(Self)
    }
}

/// Tells the policy's `attr:` selectors who is calling.
pub(super) async fn authenticate(mut request: Request) -> Request {
    let token = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|token| token.to_str().ok());
    if let Some(customer) = token.and_then(Customer::from_token) {
        let attrs = Attrs::new()
            .with("customer", customer.0.to_string())
            .with("plan", customer.plan().name());
        request.extensions_mut().insert(attrs);
    }
    request
}
