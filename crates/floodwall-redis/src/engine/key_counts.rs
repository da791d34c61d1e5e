//! Keeps the samples by which the store's keys are counted.

use floodwall_rate::__private::backend::KeyBound;
use futures_util::future::try_join_all;
use redis::Cmd;
use tokio::time::Instant;
use uuid::Uuid;

use super::{Setup, StoreState};
use crate::address;
use crate::client::{CHORE_TIMEOUT, Command, Failure};
use crate::key_counts::{Report, one_in};
use crate::script::{SALT, SAMPLE};

impl StoreState {
    pub(super) async fn count_keys(&self, setup: &Setup) -> Result<(), Failure> {
        let reports = self.key_counts.due(Instant::now());
        if reports.is_empty() {
            return Ok(());
        }
        // Offered each time, so that a store which has lost its data gets the same one back.
        let offer = (self.key_counts.salt()).unwrap_or_else(|| Uuid::new_v4().as_u64_pair().1);
        let salt = SALT.on([address::of_salt(&setup.config)]).arg(offer);
        let (_clock, salt): (u64, u64) = setup.run(&salt).await?;
        try_join_all(
            reports
                .iter()
                .map(|report| self.report(setup, report, salt)),
        )
        .await?;
        Ok(())
    }

    pub(super) async fn forget_key_count(&self, bound: &KeyBound) {
        let setup = self.setup.load_full();
        let (sample, deadline) = (sample_of(&setup, bound), Instant::now() + CHORE_TIMEOUT);
        let unlink = Cmd::unlink(&sample);
        self.read::<()>(
            setup
                .client
                .call(&sample, Command::Plain(&unlink), deadline)
                .await,
        );
        self.key_counts.forget(bound);
    }

    async fn report(&self, setup: &Setup, report: &Report, salt: u64) -> Result<(), Failure> {
        let mut call = SAMPLE.on([sample_of(setup, &report.bound)]);
        for (digest, life) in report.sampled(salt) {
            call = call
                .arg(life.as_millis())
                .arg(format_args!("{digest:016x}"));
        }
        let (_clock, sampled): (u64, u64) = setup.run(&call).await?;
        self.key_counts.counted(report, salt, sampled);
        Ok(())
    }
}

fn sample_of(setup: &Setup, bound: &KeyBound) -> String {
    address::of_sample(&setup.config, &bound.limit, one_in(bound))
}
