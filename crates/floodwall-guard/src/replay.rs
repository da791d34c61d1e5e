//! A policy's limits alone, for recorded traffic.

use std::time::Duration;
use std::{fmt, mem};

use floodwall_core::{
    Call, Code, Key, ManualClock, Mode, Outcome, Permit, Reason, Rejection, Report, Side, Timestamp,
};
use floodwall_http::__private::FieldKind;
use floodwall_http::{Field, Head};
use floodwall_rate::__private::{Charge, MatchedLimit, Verdict};

use crate::compile::CompiledPolicy;
use crate::compile::routes::Scope;
use crate::decide::{Caller, Pipeline, RequestFacts, Step};
use crate::policy::diagnostic::Setting;
use crate::state::{Hooks, LiveLimit, LivePolicy, Resources};
use crate::{Check, LimitStats};

/// Runs recorded requests through a policy's exemptions and rates, in a [`Guard`](crate::Guard)'s
/// own pipeline but on a clock that the requests set. It needs no runtime and never waits.
///
/// ```
/// use floodwall_core::Timestamp;
/// use floodwall_guard::__private::{Replay, Ruling};
/// use floodwall_guard::{Check};
///
/// let mut replay = Replay::new(&Check::from_toml("version = 1\nlimit.api.rate = '1/s'")?);
/// let mut request = http::Request::new(String::new());
/// let head = floodwall_http::Head::of_mut(&mut request);
///
/// let first = replay.decide(Timestamp::EPOCH, head, |_| {});
/// assert!(matches!(first, Ruling::Admit(_)));
/// let Ruling::Reject(second) = replay.decide(Timestamp::EPOCH, head, |_| {}) else {
///     panic!("the quota is spent");
/// };
/// assert_eq!(second.rule(), Some("api"));
/// # Ok::<(), floodwall_guard::PolicyError>(())
/// ```
pub struct Replay {
    live: LivePolicy,
    time: ManualClock,
    unapplied: Vec<String>,
}

/// What becomes of a recorded request.
#[derive(Debug)]
pub enum Ruling {
    /// It skips every limit.
    Exempt,
    /// It goes ahead, perhaps after a wait.
    Admit(Admitted),
    /// It is refused. This has the limit's name and the time to retry.
    Reject(Rejection),
}

/// A recorded request that goes ahead. If it is dropped unfinished, its charge stands.
#[derive(Debug)]
pub struct Admitted {
    wait: Duration,
    permit: Permit,
}

/// One limit's part in a request.
#[derive(Debug)]
#[non_exhaustive]
pub struct Covered<'a> {
    /// The limit's name.
    pub name: &'a str,
    /// The limit's place in [`Policy::limit`](crate::Policy::limit).
    pub index: usize,
    /// The request's key. The shared budget's has no parts.
    pub key: Key<'a>,
    /// The mode for this key.
    pub mode: Mode,
    /// What the limit says by itself, also if it only observes.
    pub verdict: Verdict,
}

impl Replay {
    /// A replay of the checked policy, in which nothing is spent yet.
    pub fn new(check: &Check) -> Self {
        let time = ManualClock::new();
        let resources = Resources::new((&time).into(), Hooks::default());
        let mut compiled =
            LivePolicy::compile(&check.input, &resources).expect("the policy has been checked");
        let unapplied = unapplied(&compiled);
        compiled
            .limits
            .iter_mut()
            .for_each(|limit| limit.slots = None);
        compiled.degrade.tiers.clear();
        compiled.classes.clear();
        compiled.breakers.clear();
        compiled.admission = None;
        let mut live = LivePolicy::new(compiled, &resources, None);
        // A recording may be of either side.
        live.one_sided = Default::default();
        Self {
            live,
            time,
            unapplied,
        }
    }

    /// The settings that a recording cannot show the effect of, such as `limit.api.concurrency`.
    pub fn unapplied(&self) -> &[String] {
        &self.unapplied
    }

    /// Decides about a request that arrives `at` that time, and shows `each` limit that covers it.
    ///
    /// If a limit refuses the request whatever the rates, for want of its key or of a readable
    /// body, only that limit is shown.
    ///
    /// Requests must come in order of time, with their bodies in memory, as a `String` or
    /// `Full<Bytes>` is. The peer's address is a `SocketAddr` in the extensions.
    pub fn decide(
        &mut self,
        at: Timestamp,
        request: &mut Head,
        mut each: impl FnMut(Covered<'_>),
    ) -> Ruling {
        self.time.set(at);
        let mut wait = None;
        let mut observer =
            |limits: &[MatchedLimit<'_, LiveLimit>], charge: &Charge<'_, '_>, time| {
                wait = Some(time);
                let mut verdicts = charge.verdicts();
                for limit in limits {
                    for (claim, (_, mode, verdict)) in limit.claims().zip(&mut verdicts) {
                        if mode == Mode::Off {
                            continue;
                        }
                        let mut key = Key::new();
                        (charge.key(claim).parts().iter()).for_each(|part| key.push(part.clone()));
                        each(Covered {
                            name: &limit.rule.spec.name,
                            index: limit.position,
                            key,
                            mode,
                            verdict: match limit.is_keyless() {
                                true => for_good(Reason::MissingKey),
                                false => verdict,
                            },
                        });
                    }
                }
            };
        let (call, mut pipeline) = (Call::new(Side::Server), Pipeline::default());
        let mut facts = RequestFacts::new(request, call, Caller::Replay(&mut observer));
        match pipeline.advance(&self.live, &mut facts) {
            Step::Admit if pipeline.tier.is_none() => Ruling::Exempt,
            Step::Admit => Ruling::Admit(Admitted {
                wait: wait.unwrap_or_default(),
                permit: mem::take(&mut pipeline.permit),
            }),
            Step::Wait(_) => Ruling::Reject(Rejection::new(Reason::BodyTimeout)),
            Step::Reject(rejection) | Step::Substitute(rejection) => {
                let refuser = self.refuser(&rejection).filter(|_| wait.is_none());
                refuser.into_iter().for_each(each);
                Ruling::Reject(rejection)
            }
        }
    }

    /// What each limit has done so far, in the order of the file.
    pub fn stats(&self) -> Vec<LimitStats> {
        self.live.limits.stats()
    }

    /// The part of the limit that has refused a request before any rate was asked.
    fn refuser<'a>(&self, rejection: &'a Rejection) -> Option<Covered<'a>> {
        let name = rejection.rule()?;
        Some(Covered {
            name,
            index: self.live.policy.limit.get_index_of(name)?,
            key: Key::new(),
            mode: Mode::Enforce,
            verdict: for_good(rejection.reason()),
        })
    }
}

impl Admitted {
    /// How long it waits first.
    pub fn wait(&self) -> Duration {
        self.wait
    }

    /// Ends it with the app's `status` and so many bytes of response, for limits with `count` or
    /// `response-bytes`. If the status is not known, it is charged and leads to no ban.
    pub fn finish(mut self, status: Option<u16>, response_bytes: u64) {
        let answered = |status| Report::from(Outcome::Success).with_code(Code::Http(status));
        let report = status.map_or(Outcome::Abandoned.into(), answered);
        self.permit.answered(&report);
        self.permit.streamed(response_bytes);
        self.permit.finish(report);
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").finish_non_exhaustive()
    }
}

fn for_good(reason: Reason) -> Verdict {
    let retry_after = None;
    Verdict::Refuse {
        reason,
        retry_after,
    }
}

fn unapplied(plan: &CompiledPolicy) -> Vec<String> {
    let (policy, mut settings) = (&plan.policy, Vec::new());
    for (limit, section) in plan.limits.iter().zip(policy.limit.values()) {
        let own = [
            ("concurrency", limit.slots.is_some()),
            ("settle", limit.spec.settles),
            ("respect_retry_after", section.respect_retry_after.is_some()),
        ];
        let at = Setting::top("limit").at(&limit.spec.name);
        settings.extend(
            own.iter()
                .filter(|(_, is_set)| *is_set)
                .map(|(name, _)| at.at(name).to_string()),
        );
        if reads_route(&limit.spec.scope, &limit.spec.key) {
            settings.push(format!("the selector `route` in {at}"));
        }
    }
    if plan.exempt.iter().any(|scope| reads_route(scope, &[])) {
        settings.push("the selector `route` in exempt".to_owned());
    }
    let sections = [
        ("admission", policy.admission.is_some()),
        ("pool", !policy.pool.is_empty()),
        ("class", !policy.class.is_empty()),
        ("pressure", policy.pressure.is_some()),
        ("breaker", !policy.breaker.is_empty()),
        ("tier", !policy.tier.is_empty()),
        ("degrade", policy.degrade.is_some()),
        ("store", policy.store.is_some()),
    ];
    settings.extend(
        sections
            .iter()
            .filter(|(_, is_set)| *is_set)
            .map(|(name, _)| name.to_string()),
    );
    settings
}

/// A recording has no router, so all its requests are unmatched.
fn reads_route(scope: &Scope, key: &[Field]) -> bool {
    let conditions = scope.when.iter().chain(&scope.unless);
    let tested = conditions
        .flat_map(|when| when.tables().flatten())
        .map(|entry| entry.field());
    tested
        .chain(key)
        .flat_map(|field| field.kinds())
        .any(|kind| kind == FieldKind::Route)
}
