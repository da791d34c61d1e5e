use std::fmt;
use std::sync::{Arc, OnceLock};

use floodwall_core::{Condition, Selector, Unready};

use super::table_index::TableIndex;
use super::{Field, FieldMatch, Strictness};
use crate::{BodyReader, ClientIp, Head};

/// Up to this many tables are quicker to test in turn than to look up.
const FEW_TABLES: usize = 8;

/// A [`Condition`] on a request: tables of which any may hold, each with entries that all must.
///
/// Make one from a [`Field`], and join them with [`and`](Self::and) and [`or`](Self::or).
///
/// ```
/// use floodwall_http::{json, method, path};
///
/// let draws = path().is("/campaign").and(json("/method").is_any(["draw", "redeem"]));
/// let probes = path().matches("/health/{check}")?.or(method().is("OPTIONS"));
/// # Ok::<_, floodwall_core::ConfigError>(())
/// ```
///
/// It asks for the body only when its other entries leave the answer open.
#[derive(Clone)]
pub struct When {
    /// In each table, the entries that read the body come last.
    tables: Vec<Vec<FieldMatch>>,
    reads_body: bool,
    /// For many tables. It is built when first needed, or each `or` in a long chain would build one.
    index: Option<Arc<OnceLock<TableIndex>>>,
}

impl When {
    /// Holds if all of `conditions` do, so always if there are none.
    pub fn all(conditions: impl IntoIterator<Item = Self>) -> Self {
        conditions
            .into_iter()
            .fold(Self::new(vec![Vec::new()]), Self::and)
    }

    /// Holds if any of `conditions` does, so never if there are none.
    pub fn any(conditions: impl IntoIterator<Item = Self>) -> Self {
        Self::new(
            conditions
                .into_iter()
                .flat_map(|when| when.tables)
                .collect(),
        )
    }

    /// Holds if both do.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let joined = self
            .tables()
            .flat_map(|ours| other.tables().map(move |theirs| [ours, theirs].concat()));
        Self::new(joined.collect())
    }

    /// Holds if either does.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self::any([self, other])
    }

    /// [`Field::with_client_ip`], for every entry.
    #[must_use]
    pub fn with_client_ip(self, client_ip: &ClientIp) -> Self {
        self.map_fields(|field| field.with_client_ip(client_ip))
    }

    /// [`Field::with_body_reader`], for every entry.
    #[must_use]
    pub fn with_body_reader(self, reader: &BodyReader) -> Self {
        self.map_fields(|field| field.with_body_reader(reader))
    }

    /// The tables. It holds if all the entries of any one do.
    #[inline]
    #[doc(hidden)]
    pub fn tables(&self) -> impl ExactSizeIterator<Item = &[FieldMatch]> {
        self.tables.iter().map(Vec::as_slice)
    }

    /// Whether it may need the request's body.
    #[inline]
    #[doc(hidden)]
    pub fn reads_body(&self) -> bool {
        self.reads_body
    }

    /// Does now the work that the first request would otherwise wait for.
    #[doc(hidden)]
    pub fn build_index(&self) {
        self.index();
    }

    fn new(mut tables: Vec<Vec<FieldMatch>>) -> Self {
        for table in &mut tables {
            table.sort_by_key(|entry| entry.field().reads_body());
        }
        let reads_body = tables.iter().flatten().any(|e| e.field().reads_body());
        Self {
            index: (tables.len() > FEW_TABLES).then(Arc::default),
            tables,
            reads_body,
        }
    }

    #[inline]
    fn index(&self) -> Option<&TableIndex> {
        let index = self.index.as_ref()?;
        Some(index.get_or_init(|| TableIndex::new(&self.tables)))
    }

    fn map_fields(mut self, map: impl Fn(Field) -> Field) -> Self {
        for entry in self.tables.iter_mut().flatten() {
            entry.matcher.field = map(entry.field().clone());
        }
        Self::new(self.tables)
    }

    fn prepare_body(&self, head: &mut Head) -> Result<(), Unready> {
        let reads_body =
            |table: &[FieldMatch]| table.last().is_some_and(|it| it.field().reads_body());
        let is_settled = self.any_table(head, |table| {
            !reads_body(table) && all_hold(table, head, Strictness::Strict)
        });
        if is_settled {
            return Ok(());
        }
        for table in self.tables().filter(|table| reads_body(table)) {
            for (at, entry) in table.iter().enumerate() {
                entry.field().prepare(head)?;
                if at + 1 == table.len() || !entry.holds(head, Strictness::Loose) {
                    break;
                }
            }
        }
        Ok(())
    }

    fn holds_for(&self, head: &Head, strictness: Strictness) -> bool {
        self.any_table(head, |table| all_hold(table, head, strictness))
    }

    #[inline]
    fn any_table(&self, head: &Head, holds: impl Fn(&[FieldMatch]) -> bool) -> bool {
        match self.index() {
            Some(index) => index.any(head, |number| holds(&self.tables[number])),
            None => self.tables().any(holds),
        }
    }
}

#[inline]
fn all_hold(table: &[FieldMatch], head: &Head, strictness: Strictness) -> bool {
    table.iter().all(|entry| entry.holds(head, strictness))
}

impl Condition<Head> for When {
    #[inline]
    fn holds(&self, head: &Head) -> bool {
        self.holds_for(head, Strictness::Strict)
    }

    #[inline]
    fn may_hold(&self, head: &Head) -> bool {
        self.holds_for(head, Strictness::Loose)
    }

    #[inline]
    fn prepare(&self, head: &mut Head) -> Result<(), Unready> {
        match self.reads_body {
            true => self.prepare_body(head),
            false => Ok(()),
        }
    }
}

impl PartialEq for When {
    fn eq(&self, other: &Self) -> bool {
        self.tables == other.tables
    }
}

impl Eq for When {}

impl fmt::Debug for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("When").field(&self.tables).finish()
    }
}

impl From<FieldMatch> for When {
    fn from(entry: FieldMatch) -> Self {
        Self::new(vec![vec![entry]])
    }
}

/// Such as `path = "/pay" and method = "POST" or ip = "10.0.0.0/8"`, where `and` binds closer.
impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.tables.is_empty() {
            return f.write_str("never");
        }
        for (at, table) in self.tables().enumerate() {
            f.write_str(if at == 0 { "" } else { " or " })?;
            f.write_str(if table.is_empty() { "always" } else { "" })?;
            for (at, entry) in table.iter().enumerate() {
                write!(f, "{}{entry}", if at == 0 { "" } else { " and " })?;
            }
        }
        Ok(())
    }
}
