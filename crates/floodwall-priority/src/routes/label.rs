use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;

use floodwall_core::__private::RouteName;

const LONGEST: usize = 95;
/// The length of what tells cut names apart.
const MARK: usize = 17;

/// The start of a route's name, kept with no allocation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label {
    bytes: [u8; LONGEST],
    length: u8,
}

impl Label {
    pub(super) fn new(name: RouteName<'_>) -> Self {
        let mut label = Self {
            bytes: [0; LONGEST],
            length: 0,
        };
        let text = name.host.bytes().chain(name.path.bytes());
        for (place, byte) in label.bytes.iter_mut().zip(text) {
            *place = byte;
            label.length += 1;
        }
        // Two routes with one label would be one series to Prometheus.
        if name.host.len() + name.path.len() >= LONGEST || (name.host, name.path) == ("", "*") {
            let mut hasher = DefaultHasher::new();
            (name.host, name.path).hash(&mut hasher);
            let kept = usize::from(label.length).min(LONGEST - MARK);
            let _ = write!(&mut label.bytes[kept..], "~{:016x}", hasher.finish());
            label.length = (kept + MARK) as u8;
        }
        label
    }

    /// Its text, which is `*` for the routes that have no name of their own.
    pub(crate) fn text(&self) -> String {
        match self.length {
            0 => "*".into(),
            length => String::from_utf8_lossy(&self.bytes[..length.into()]).into(),
        }
    }
}
