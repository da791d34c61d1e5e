use std::fmt;

use floodwall_core::{Condition, Selector, Unready};

use super::entry::Copies;
use super::{Entry, Field};
use crate::{BodyReader, ClientIp, Head};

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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct When {
    /// In each table, the entries that read the body come last.
    tables: Vec<Vec<Entry>>,
    reads_body: bool,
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
    pub fn tables(&self) -> impl ExactSizeIterator<Item = &[Entry]> {
        self.tables.iter().map(Vec::as_slice)
    }

    /// Whether it may need the request's body.
    #[inline]
    #[doc(hidden)]
    pub fn reads_body(&self) -> bool {
        self.reads_body
    }

    fn new(mut tables: Vec<Vec<Entry>>) -> Self {
        for table in &mut tables {
            table.sort_by_key(|entry| entry.field.reads_body());
        }
        let reads_body = tables.iter().flatten().any(|e| e.field.reads_body());
        Self { tables, reads_body }
    }

    fn map_fields(mut self, map: impl Fn(Field) -> Field) -> Self {
        for entry in self.tables.iter_mut().flatten() {
            entry.field = map(entry.field.clone());
        }
        self
    }

    fn prepare_body(&self, head: &mut Head) -> Result<(), Unready> {
        let is_settled = self.tables().any(|table| {
            let reads_body = table.last().is_some_and(|entry| entry.field.reads_body());
            !reads_body && table.iter().all(|entry| entry.holds(head, Copies::Every))
        });
        if is_settled {
            return Ok(());
        }
        for table in self.tables() {
            for entry in table {
                entry.field.prepare(head)?;
                if !entry.holds(head, Copies::Any) {
                    break;
                }
            }
        }
        Ok(())
    }

    fn holds_for(&self, head: &Head, copies: Copies) -> bool {
        self.tables()
            .any(|table| table.iter().all(|entry| entry.holds(head, copies)))
    }
}

impl Condition<Head> for When {
    #[inline]
    fn holds(&self, head: &Head) -> bool {
        self.holds_for(head, Copies::Every)
    }

    #[inline]
    fn may_hold(&self, head: &Head) -> bool {
        self.holds_for(head, Copies::Any)
    }

    #[inline]
    fn prepare(&self, head: &mut Head) -> Result<(), Unready> {
        match self.reads_body {
            true => self.prepare_body(head),
            false => Ok(()),
        }
    }
}

impl From<Entry> for When {
    fn from(entry: Entry) -> Self {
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
