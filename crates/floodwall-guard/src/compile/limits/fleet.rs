//! What a limit shares through the store, beside its rate.

use super::plan::{Context, Sharing};
use crate::compile::Reader;
use crate::compile::convert::on_error;
use crate::policy::Scope;

/// `has_fleet_rate` says whether it has a rate that the nodes share.
pub(super) fn read(
    reader: &mut Reader<'_>,
    limit: &Context<'_>,
    has_slots: bool,
    has_fleet_rate: bool,
) -> Sharing {
    let Context {
        at,
        section,
        policy,
        ancestors,
        ..
    } = limit;
    let slots = section.concurrency_scope == Some(Scope::Fleet);
    if !has_slots {
        reader.needs(
            at,
            "concurrency_scope",
            &section.concurrency_scope,
            "`concurrency`",
        );
    }
    // These are no errors, so that one edited line can take a store away.
    if slots && has_slots && policy.store.is_none() {
        reader.warn(
            at.at("concurrency_scope"),
            "with no `[store]`, each node has all the slots",
        );
    }
    let uses_store = policy.store.is_some() && (slots || has_fleet_rate || limit.is_parent);
    if section.on_error.is_some() && !uses_store {
        reader.warn(
            at.at("on_error"),
            "it does nothing, since the limit has nothing in a `[store]`",
        );
    }
    let inherited = ancestors.first().and_then(|parent| parent.sharing.on_error);
    Sharing {
        slots,
        on_error: section.on_error.map(on_error).or(inherited),
    }
}
