use std::ops::Range;

use super::Plan;

/// Past this many, the earliest is forgotten and stays charged.
const MAX_DEBTS: usize = 256;

/// What one request was charged after it was admitted, and the windows that this went into.
#[derive(Debug, Default)]
pub(crate) struct Debts {
    pub(crate) total: u64,
    /// In the order in which they end.
    debts: Vec<Debt>,
}

/// The same load in each of some windows in a row.
#[derive(Debug)]
pub(super) struct Debt {
    pub(super) plan: Plan,
    pub(super) span: Range<u64>,
    pub(super) load: u64,
    pub(super) windows: u64,
}

impl Debts {
    pub(super) fn note(&mut self, debt: Debt) {
        let is_alike = |known: &&mut Debt| {
            (known.plan, &known.span, known.windows) == (debt.plan, &debt.span, debt.windows)
        };
        if let Some(known) = self.debts.iter_mut().rev().find(is_alike) {
            known.load = known.load.saturating_add(debt.load);
        } else if debt.load > 0 {
            let place = self
                .debts
                .partition_point(|known| known.span.end <= debt.span.end);
            self.debts.insert(place, debt);
            self.debts
                .drain(..self.debts.len().saturating_sub(MAX_DEBTS));
        }
    }

    pub(super) fn take_latest(&mut self, plan: &Plan) -> Option<Debt> {
        let latest = self.debts.iter().rposition(|debt| debt.plan == *plan)?;
        Some(self.debts.remove(latest))
    }
}
