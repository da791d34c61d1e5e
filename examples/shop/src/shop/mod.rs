//! The shop. This file is all that it knows of floodwall, besides who the customer is.

mod customers;
mod database;
mod payments;
mod routes;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result};
use axum::middleware;
use axum::serve::ListenerExt;
use floodwall::admin::{Access, Admin};
use floodwall::prelude::*;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tower::ServiceBuilder;
use uuid::Uuid;

pub(crate) use self::customers::{Customer, Plan};
pub(crate) use self::database::Database;
pub(crate) use self::payments::PaymentProvider;

const POLICY: &str = include_str!("../../floodwall.toml");
const POLICY_FILE: &str = "floodwall.toml";
const PAYMENT_TIMEOUT: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protection {
    None,
    Floodwall,
}

/// A shop that serves until it is dropped.
pub(crate) struct Shop {
    pub(crate) protection: Protection,
    pub(crate) database: Database,
    pub(crate) provider: PaymentProvider,
    address: SocketAddr,
    admin_token: String,
    _tasks: JoinSet<()>,
    /// Holds a copy of the policy, and the journal beside it.
    folder: TempDir,
}

impl Shop {
    pub(crate) async fn open(protection: Protection, port: u16) -> Result<Self> {
        let (database, provider) = (Database::new(), PaymentProvider::default());
        let folder = tempfile::tempdir()?;
        let admin_token = Uuid::new_v4().simple().to_string();
        let mut tasks = JoinSet::new();
        let payments = ServiceBuilder::new()
            .timeout(PAYMENT_TIMEOUT)
            .service(provider.clone());

        let app = match protection {
            Protection::None => routes::router(database.clone(), payments),
            Protection::Floodwall => {
                let breaker = BreakerConfig::default()
                    .name("payments")
                    .open_for(Duration::from_secs(1))
                    .build()?;
                let payments = ServiceBuilder::new()
                    .layer(breaker.for_service())
                    .service(payments);

                let policy = folder.path().join(POLICY_FILE);
                fs::write(&policy, POLICY)?;
                let guard = Guard::from_file(&policy)?;
                let app = routes::router(database.clone(), payments).layer(guard.for_server());
                tasks.spawn(guard.watch());
                tasks.spawn(guard.run_deferred(app.clone()));

                // The dashboard is added after the guard, so that it answers during the rush.
                let admin = Admin::new(&guard);
                admin.register("payments", &breaker);
                app.nest("/admin", admin.router(Access::token(&admin_token)?))
            }
        };
        // Authentication goes outside the guard, so that rules can read who the customer is.
        let app = app.layer(middleware::map_request(customers::authenticate));

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        let address = listener.local_addr()?;
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let app = app.into_make_service_with_connect_info::<SocketAddr>();
        tasks.spawn(async {
            axum::serve(listener, app)
                .await
                .expect("axum retries failed accepts")
        });
        Ok(Self {
            protection,
            database,
            provider,
            address,
            admin_token,
            _tasks: tasks,
            folder,
        })
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub(crate) fn dashboard_url(&self) -> String {
        self.url(&format!("/admin#token={}", self.admin_token))
    }

    pub(crate) fn policy_path(&self) -> PathBuf {
        self.folder.path().join(POLICY_FILE)
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "Unprotected",
            Self::Floodwall => "With floodwall",
        })
    }
}
