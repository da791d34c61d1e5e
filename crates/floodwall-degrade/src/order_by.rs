use std::any::{Any, type_name};
use std::sync::Arc;

use floodwall_core::{Key, NoKey, Selector};
use floodwall_http::{Field, Fields, Head};

use crate::opaque::Opaque;

/// For [`Tier::order_by`](crate::Tier::order_by), as `order_by = "none"` is in a policy: the tier's
/// writes need no order, so none waits for another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unordered;

/// A tier's `order_by`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OrderBy {
    /// It is `None` for [`Unordered`].
    pub(crate) selector: Option<Opaque<dyn Selector<Head>>>,
    /// Tells the setting from others, also in another process. A needless change only has new
    /// writes wait for their callers' older ones.
    pub(crate) label: String,
}

impl OrderBy {
    pub(crate) fn new<S: Selector<Head>>(selector: S) -> Self {
        let any: &dyn Any = &selector;
        let fields = (any.downcast_ref::<Fields>().map(|fields| &fields[..]))
            .or_else(|| any.downcast_ref::<Field>().map(std::slice::from_ref));
        let label = match fields {
            Some(fields) => fields.iter().map(|field| format!("{field};")).collect(),
            None if any.is::<Unordered>() => "none".into(),
            None => type_name::<S>().into(),
        };
        let is_ordered = !any.is::<Unordered>();
        Self {
            selector: is_ordered.then(|| Opaque(Arc::new(selector) as _)),
            label,
        }
    }
}

impl Selector<Head> for Unordered {
    fn select<'a>(&'a self, _: &'a Head, _: &mut Key<'a>) -> Result<(), NoKey> {
        Err(NoKey::Absent)
    }
}
