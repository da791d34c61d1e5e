use floodwall_core::__private::RouteName;

const LONGEST: usize = 95;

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
