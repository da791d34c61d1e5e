//! Which rules are about a request.

mod first;
mod index;
mod scope;

pub(crate) use self::first::FirstOf;
pub(crate) use self::index::Index;
pub(crate) use self::scope::Scope;
