//! Making a scheduler, and changing its settings and its mode.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use floodwall_concurrency::__private::Ceiling;
use floodwall_concurrency::__private::slots::Waiters;
use floodwall_core::__private::Expiring;
use floodwall_core::{Mode, Timestamp};

use super::flight::InFlight;
use super::latency::Latency;
use super::limiter::{Adaptive, Limiter};
use super::returns::Returns;
use super::shares::Shares;
use super::{Counts, Scheduler};
use crate::blocking::Blocking;
use crate::observer::Observer;
use crate::queue::Queue;
use crate::record::RANKS;
use crate::routes::Routes;
use crate::usage::Usage;
use crate::{AdmissionConfig, Limit};

impl Scheduler {
    /// `weights` are those of `config`, by fingerprint.
    pub(crate) fn new(
        config: Arc<AdmissionConfig>,
        weights: HashMap<u64, f64>,
        now: Timestamp,
    ) -> Self {
        let mut scheduler = Self {
            mode: config.mode,
            manual_mode: None,
            config,
            now,
            limit: 0,
            logged_limit: 0,
            most: 0,
            is_too_slow: false,
            limiter: Limiter::Fixed(0),
            learnt: None,
            ceiling: Ceiling::new(now),
            in_flight: InFlight::new(),
            idle_since: None,
            routes: Routes::new(now),
            shares: Shares::default(),
            usage: Usage::default(),
            queue: Queue::default(),
            returning: Returns::default(),
            watches_until: Timestamp::EPOCH,
            latency: Latency::default(),
            blocking: Blocking::default(),
            counts: Box::new([Counts::default(); RANKS]),
            delayed: 0,
            sessions: Default::default(),
        };
        scheduler.usage.set_weights(weights);
        scheduler.configure();
        scheduler
    }

    pub(crate) fn config(&self) -> &Arc<AdmissionConfig> {
        &self.config
    }

    #[inline]
    pub(crate) fn mode(&self) -> Mode {
        self.mode
    }

    /// Returns the old settings.
    pub(crate) fn reconfigure(
        &mut self,
        config: Arc<AdmissionConfig>,
        weights: HashMap<u64, f64>,
        now: Timestamp,
        waiters: &mut Waiters,
    ) -> Arc<AdmissionConfig> {
        let old = mem::replace(&mut self.config, config);
        self.usage.set_weights(weights);
        self.now = self.now.max(now);
        self.configure();
        if old.limit != self.config.limit {
            self.ceiling.rebase(self.limiter.slots().1);
            self.apply_limit();
        }
        self.advance(now, waiters);
        self.trim_queue(waiters);
        old
    }

    pub(crate) fn set_manual_mode(
        &mut self,
        manual: Option<Expiring<Mode>>,
        now: Timestamp,
        waiters: &mut Waiters,
    ) {
        (self.manual_mode, self.now) = (manual, self.now.max(now));
        self.configure();
        self.advance(now, waiters);
    }

    pub(super) fn configure(&mut self) {
        self.mode = self
            .manual_mode
            .map_or(self.config.mode, |manual| manual.value);
        let limiter = mem::replace(&mut self.limiter, Limiter::Fixed(0));
        self.limiter = self.next_limiter(limiter);
        let (min, max) = (self.config.min.unwrap_or(0), self.config.bounds().1);
        self.most = usize::MAX;
        if let Some(adaptive) = self.limiter.adaptive_mut() {
            adaptive.limit.set_bounds(min, max);
            self.most = max;
        }
        self.shares.configure(&self.config);
        self.regroup_routes();
    }

    fn next_limiter(&mut self, old: Limiter) -> Limiter {
        let observer = match old {
            Limiter::Fixed(_) => None,
            Limiter::Observing(observer) => Some(observer),
            Limiter::Adaptive(adaptive) => {
                self.learnt = Some(adaptive);
                None
            }
        };
        if observer.is_some() != (self.mode != Mode::Enforce) {
            self.ceiling = Ceiling::new(self.now);
        }
        if self.mode != Mode::Enforce {
            // It would be out of date by the time that it is enforced again.
            self.learnt = None;
            return Limiter::Observing(
                observer.unwrap_or_else(|| Box::new(Observer::new(self.now))),
            );
        }
        if let Limit::Fixed(limit) = self.config.limit {
            return Limiter::Fixed(limit);
        }
        let mut adaptive = self
            .learnt
            .take()
            .unwrap_or_else(|| Adaptive::new(self.now));
        if observer.is_some() {
            adaptive
                .limit
                .start_from(self.routes.held_workload(), self.now);
        }
        Limiter::Adaptive(adaptive)
    }
}
