//! Where deferred writes are kept, and how they are run.

use floodwall_degrade::DegradeConfig;

use crate::compile::Reader;
use crate::compile::convert::{count, duration, number};
use crate::policy::diagnostic::Setting;
use crate::policy::{self, Policy};

pub(super) fn read(
    reader: &mut Reader<'_>,
    policy: &Policy,
    section: &policy::Degrade,
    mut config: DegradeConfig,
) -> DegradeConfig {
    let at = Setting::top("degrade");
    set!(config from section:
        journal_size: number, keep_set_aside: duration, max_attempts, drain_concurrency: count,
    );
    let is_shared = section.shared_journal == Some(true);
    if is_shared {
        set!(config from section: journal_wait_aof, journal_wait_replicas);
    } else {
        let (aof, shared) = (section.journal_wait_aof, "`shared_journal = true`");
        reader.needs(&at, "journal_wait_aof", &aof.filter(|&on| on), shared);
        let replicas = section.journal_wait_replicas.filter(|&count| count > 0);
        reader.needs(&at, "journal_wait_replicas", &replicas, shared);
    }
    match (&section.journal, is_shared) {
        (Some(_), true) => {
            let message = "set it or `journal`, not both; `floodwall journal move` empties a file";
            reader.error(at.at("shared_journal"), message);
        }
        (Some(file), false) => config = config.journal(reader.input.resolve(file)),
        (None, true) if policy.store.is_none() && reader.is_whole(&Setting::top("store")) => {
            reader.error(at.at("shared_journal"), "it needs a `[store]`");
        }
        (None, true) => {}
        (None, false) => check_none_is_needed(reader, policy, section),
    }
    // Each tier is checked already, and the store is not known until the policy is installed.
    reader.validated(&at, config.clone().tiers([]).validate());
    config
}

fn check_none_is_needed(reader: &mut Reader<'_>, policy: &Policy, section: &policy::Degrade) {
    let (at, either) = (Setting::top("degrade"), "`journal` or `shared_journal`");
    reader.needs(&at, "journal_size", &section.journal_size, either);
    reader.needs(&at, "keep_set_aside", &section.keep_set_aside, either);
    reader.needs(&at, "max_attempts", &section.max_attempts, either);
    reader.needs(&at, "drain_concurrency", &section.drain_concurrency, either);
    let defers = |tier: &policy::Tier| tier.writes == Some(policy::Writes::Defer);
    if let Some((name, _)) = policy.tier.iter().find(|(_, tier)| defers(tier))
        && reader.is_whole(&at)
    {
        let message = format!("deferred writes need a place: set {either} in `[degrade]`");
        reader.error(Setting::top("tier").at(name).at("writes"), message);
    }
}
