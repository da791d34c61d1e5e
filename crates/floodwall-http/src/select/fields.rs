use std::ops::Deref;

use floodwall_core::__private::KeyCopies;
use floodwall_core::{Key, KeyPart, NoKey, Selector, Unready};

use super::Field;
use crate::{BodyReader, ClientIp, Head};

/// Selects several values, for one budget for each combination. With none, all requests share one.
///
/// Make it with [`Field::and`], or collect it. It derefs to its fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fields(Vec<Field>);

impl Field {
    /// Selects both values: one budget for each combination.
    pub fn and(self, other: impl Into<Self>) -> Fields {
        Fields::from(self).and(other)
    }
}

impl Fields {
    /// Adds a part to the key.
    #[must_use]
    pub fn and(mut self, field: impl Into<Field>) -> Self {
        self.0.push(field.into());
        self
    }

    /// Folds the case of every part.
    #[must_use]
    pub fn ignore_case(self) -> Self {
        self.0.into_iter().map(Field::ignore_case).collect()
    }

    /// [`Field::with_client_ip`], for every part.
    #[must_use]
    pub fn with_client_ip(self, client_ip: &ClientIp) -> Self {
        let fields = self.0.into_iter();
        fields
            .map(|field| field.with_client_ip(client_ip))
            .collect()
    }

    /// [`Field::with_body_reader`], for every part.
    #[must_use]
    pub fn with_body_reader(self, reader: &BodyReader) -> Self {
        let fields = self.0.into_iter();
        fields.map(|field| field.with_body_reader(reader)).collect()
    }
}

impl Selector<Head> for Fields {
    #[inline]
    fn select<'a>(&'a self, head: &'a Head, key: &mut Key<'a>) -> Result<(), NoKey> {
        // An absent part outweighs a conflict, or repeating one part would excuse the lack of another.
        let mut selected = Ok(());
        for field in &self.0 {
            match field.select(head, key) {
                Ok(()) => {}
                Err(NoKey::Absent) => return Err(NoKey::Absent),
                conflict => selected = conflict,
            }
        }
        selected
    }

    #[inline]
    fn select_quickly<'a>(&'a self, head: &'a Head) -> Option<KeyPart<'a>> {
        match self.0.as_slice() {
            [field] => field.select_quickly(head),
            _ => None,
        }
    }

    #[inline]
    fn prepare(&self, head: &mut Head) -> Result<(), Unready> {
        self.0.iter().try_for_each(|field| field.prepare(head))
    }

    fn select_copies<'a>(&'a self, head: &'a Head, keys: &mut KeyCopies<'a>) -> Result<(), NoKey> {
        (self.0.iter()).try_for_each(|field| field.select_copies(head, keys))
    }

    fn origins(&self, head: &Head, visit: &mut dyn FnMut(usize)) {
        self.0.iter().for_each(|field| field.origins(head, visit));
    }
}

impl Deref for Fields {
    type Target = [Field];

    #[inline]
    fn deref(&self) -> &[Field] {
        &self.0
    }
}

impl From<Field> for Fields {
    fn from(field: Field) -> Self {
        Self(vec![field])
    }
}

impl FromIterator<Field> for Fields {
    fn from_iter<I: IntoIterator<Item = Field>>(fields: I) -> Self {
        Self(fields.into_iter().collect())
    }
}
