//! Three real tonic services, set up as the recipe for a chain says.

use std::time::Duration;

use floodwall::prelude::*;
use floodwall_tests::{TestServer, channel};
use futures_util::stream::BoxStream;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_stream::wrappers::TcpListenerStream;
use tonic::transport::Server;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::Layer;

const WORK: Duration = Duration::from_millis(20);

/// What a handler finds: its rank, the time left, and its caller's `floodwall-cohort`.
type Found = (Option<Rank>, Option<Duration>, Option<String>);

/// Works for a moment, and then calls the next service twice from a spawned task.
struct Link {
    next: Option<HealthClient<BoxChannel>>,
    found: UnboundedSender<Found>,
}

#[tonic::async_trait]
impl Health for Link {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        let context = CallContext::current();
        let Some(mut next) = self.next.clone() else {
            let cohort = request.metadata().get("floodwall-cohort");
            let cohort = cohort.map(|cohort| cohort.to_str().unwrap().to_owned());
            self.found
                .send((context.rank(), context.time_left(), cohort))
                .unwrap();
            return Ok(Response::new(HealthCheckResponse::default()));
        };
        tokio::time::sleep(WORK).await;
        let calls = async move {
            next.check(HealthCheckRequest::default()).await?;
            next.check(HealthCheckRequest::default()).await
        };
        tokio::spawn(context.scope(calls)).await.unwrap()
    }

    async fn watch(
        &self,
        _: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        Err(Status::unimplemented(""))
    }
}

async fn serve(
    rules: &str,
    next: Option<&TestServer>,
    found: &UnboundedSender<Found>,
) -> TestServer {
    let guard = Guard::from_toml(&format!("version = 1\n{rules}")).unwrap();
    let propagate = Propagate::new().deadline(true).for_grpc_client();
    let next = next.map(|next| HealthClient::new(BoxChannel::new(propagate.layer(channel(next)))));
    let link = HealthServer::new(Link {
        next,
        found: found.clone(),
    });
    let router = Server::builder()
        .layer(guard.for_server())
        .add_service(link);
    let serve = async |listener| {
        router
            .serve_with_incoming(TcpListenerStream::new(listener))
            .await
            .unwrap()
    };
    TestServer::start(serve).await
}

#[tokio::test]
async fn the_rank_the_cohort_and_the_deadline_arrive_at_the_last_of_three_services() {
    const TIMEOUT: Duration = Duration::from_secs(600);
    let (sender, mut found) = unbounded_channel();
    let last = serve("admission.trust_rank_from = '127.0.0.1'", None, &sender).await;
    let middle = serve("trust_rank_from = '127.0.0.1'", Some(&last), &sender).await;
    let edge = "tier.pay.level = 1\nclass.all.priority = 3\n[admission]";
    let first = serve(edge, Some(&middle), &sender).await;

    let mut request = Request::new(HealthCheckRequest::default());
    request.set_timeout(TIMEOUT);
    for (name, lie) in [("floodwall-rank", "1.1"), ("floodwall-cohort", "000su")] {
        request.metadata_mut().insert(name, lie.parse().unwrap());
    }
    HealthClient::new(channel(&first))
        .check(request)
        .await
        .unwrap();

    let mut cohorts = Vec::new();
    for spent in [2 * WORK, 2 * WORK, 3 * WORK, 3 * WORK] {
        let (rank, left, cohort) = found.recv().await.unwrap();
        assert_eq!(rank, Rank::new(1, 3).ok());
        assert!(
            (TIMEOUT / 2..=TIMEOUT - spent).contains(&left.unwrap()),
            "{left:?}"
        );
        cohorts.push(cohort.unwrap());
    }
    let number = &cohorts[0];
    let under_way = &format!("{number}u");
    assert!(number.parse::<u8>().is_ok(), "{number}");
    assert_eq!(cohorts[1..].iter().collect::<Vec<_>>(), [under_way; 3]);
}
