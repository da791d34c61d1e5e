//! What a policy takes from a service's callers, and what it passes on to the services it calls.

use floodwall_http::{Propagate, RankTrust};

use super::Reader;
use crate::policy::diagnostic::Setting;
use crate::policy::{self, Policy};

pub(crate) struct ChainPlan {
    /// With none, `floodwall-rank` is left for a layer further in.
    pub(crate) trust: Option<RankTrust>,
    pub(crate) propagate: Option<Propagate>,
}

pub(super) fn read(reader: &mut Reader<'_>, policy: &Policy) -> ChainPlan {
    ChainPlan {
        trust: trust(reader, policy),
        propagate: (policy.propagate.as_ref()).map(|section| propagate(reader, section)),
    }
}

/// `trust_rank_from` can stand at the top and in `[admission]`, and means the same in both.
fn trust(reader: &mut Reader<'_>, policy: &Policy) -> Option<RankTrust> {
    const NAME: &str = "trust_rank_from";
    let in_admission = (policy.admission.as_ref()).map(|section| &section.trust_rank_from);
    let mut peers = Vec::new();
    for (at, list) in [
        (Setting::top(NAME), policy.trust_rank_from.as_deref()),
        (
            Setting::top("admission").at(NAME),
            in_admission.and_then(Option::as_deref),
        ),
    ] {
        peers.extend(reader.list::<floodwall_http::IpRange>(&at, list.unwrap_or_default()));
    }
    let has_admission = in_admission.is_some() || !policy.pool.is_empty();
    (policy.trust_rank_from.is_some() || has_admission).then(|| RankTrust::new(peers))
}

fn propagate(reader: &mut Reader<'_>, section: &policy::Propagate) -> Propagate {
    let mut propagate = Propagate::new();
    set!(propagate from section: deadline);
    match &section.hosts {
        Some(hosts) => propagate.hosts(reader.list(&Setting::top("propagate").at("hosts"), hosts)),
        None => propagate,
    }
}
