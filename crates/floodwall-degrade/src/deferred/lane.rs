//! The digests by which writes are ordered. They are stored, so they must never change.

use bytes::Buf;
use floodwall_core::Key;
use floodwall_http::__private::secrets::caller_attr;
use floodwall_http::Attrs;

use crate::Tier;
use crate::digest::Fields;
use crate::journal::write::encode;

/// Stands for a tier's name and its `order_by`. It is odd if the tier's writes need no order.
pub(super) fn scheme(tier: &Tier) -> u64 {
    let order_by = tier.order_by.as_ref();
    let label = order_by.map_or("", |order_by| &order_by.label);
    let digest = short(Fields::default().add(tier.name.as_str()).add(label));
    digest & !1 | u64::from(order_by.is_some_and(|order_by| order_by.selector.is_none()))
}

pub(super) fn is_ordered(scheme: u64) -> bool {
    scheme & 1 == 0
}

/// The one attr that best says who the caller is, so that a change of plan or role is no matter.
pub(super) fn of_attrs(attrs: &Attrs) -> u64 {
    let mut fields = Fields::default();
    match caller_attr(attrs) {
        Some(value) => short(fields.add("attr").add(value)),
        None => short(fields.add("attrs").add(encode(attrs.iter()))),
    }
}

/// Requests with no single value all get one digest.
pub(super) fn of_value(kind: &str, value: Option<&Key<'_>>) -> u64 {
    let mut fields = Fields::default();
    fields.add(kind);
    short(value.into_iter().fold(&mut fields, Fields::key))
}

/// One of the lanes over which a caller's unordered writes are spread, so that callers take turns.
pub(super) fn stripe(caller: u64, number: u64) -> u64 {
    short(
        Fields::default()
            .add(caller.to_le_bytes())
            .add(number.to_le_bytes()),
    )
}

/// A lane for one unordered write alone.
pub(super) fn own(id: &str) -> u64 {
    short(Fields::default().add("id").add(id))
}

/// The key in a file of version 1, whose writes have scheme 0. `attrs` are given if they, and no `value`, order the write.
pub(super) fn legacy_key(tier: &str, attrs: Option<&Attrs>, value: Option<&Key<'_>>) -> u64 {
    let mut fields = Fields::default();
    fields.add(tier);
    if let Some(attrs) = attrs {
        fields.add(encode(attrs.iter()));
    }
    short(value.into_iter().fold(&mut fields, Fields::key))
}

fn short(fields: &mut Fields) -> u64 {
    (&fields.finish()[..]).get_u64()
}
