//! Samples, filed under their metrics.

use indexmap::IndexMap;

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
pub(super) struct Family {
    /// Without a counter's `_total`.
    pub(super) name: String,
    pub(super) help: &'static str,
    pub(super) kind: Kind,
    pub(super) samples: Vec<(Labels, f64)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Counter,
    Gauge,
}

/// Files samples under their families, with the labels that are current.
pub(super) struct Exposition<'a> {
    families: &'a mut IndexMap<&'static str, Family>,
    labels: Labels,
}

impl Exposition<'_> {
    /// The families of the samples that `fill` writes, in the order of their first.
    pub(super) fn collect(fill: impl FnOnce(&mut Exposition<'_>)) -> Vec<Family> {
        let mut families = IndexMap::new();
        fill(&mut Exposition {
            families: &mut families,
            labels: Labels::new(),
        });
        families.into_values().collect()
    }

    pub(super) fn with(&mut self, label: &'static str, value: impl ToString) -> Exposition<'_> {
        let mut labels = self.labels.clone();
        labels.push((label, value.to_string()));
        Exposition {
            families: self.families,
            labels,
        }
    }

    pub(super) fn counter(&mut self, name: &'static str, help: &'static str, count: u64) {
        self.add(name, help, Kind::Counter, count as f64);
    }

    pub(super) fn gauge(&mut self, name: &'static str, help: &'static str, count: u64) {
        self.real(name, help, count as f64);
    }

    pub(super) fn real(&mut self, name: &'static str, help: &'static str, value: f64) {
        self.add(name, help, Kind::Gauge, value);
    }

    fn add(&mut self, name: &'static str, help: &'static str, kind: Kind, value: f64) {
        let new = || Family {
            name: format!("floodwall_{name}"),
            help,
            kind,
            samples: Vec::new(),
        };
        let family = self.families.entry(name).or_insert_with(new);
        family.samples.push((self.labels.clone(), value));
    }
}
