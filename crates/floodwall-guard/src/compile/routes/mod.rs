//! Which rules are about a request.

mod index;
mod plan;
mod scope;
mod table;

pub(crate) use self::plan::{Candidate, Kind, RoutePlan};
pub(crate) use self::scope::Scope;
pub(crate) use self::table::{RouteTable, RuleScope};
