use std::borrow::Cow;
use std::fmt;
use std::hash::{BuildHasher, Hasher};
use std::mem::ManuallyDrop;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use smallvec::SmallVec;

/// Says whose budget a request uses: any number of parts, which borrow from the request.
///
/// Parts never run together, so `("a_b", "c")` and `("a", "b_c")` are different keys. The key with
/// no parts is the one shared budget.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Key<'a> {
    parts: SmallVec<[KeyPart<'a>; 3]>,
}

impl<'a> Key<'a> {
    /// The key with no parts.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a part at the end.
    #[inline]
    pub fn push(&mut self, part: impl Into<KeyPart<'a>>) {
        self.parts.push(part.into());
    }

    /// Keeps only the first `parts` parts.
    #[inline]
    pub fn truncate(&mut self, parts: usize) {
        self.parts.truncate(parts);
    }

    /// The parts, in order.
    #[inline]
    pub fn parts(&self) -> &[KeyPart<'a>] {
        &self.parts
    }

    /// The parts, to be changed.
    #[inline]
    #[doc(hidden)]
    pub fn parts_mut(&mut self) -> &mut [KeyPart<'a>] {
        &mut self.parts
    }

    /// Drops it, at no cost where the compiler can see that it is empty or one address.
    #[inline(always)]
    #[doc(hidden)]
    pub fn discard(self) {
        if !self.parts.spilled() && matches!(self.parts(), [] | [KeyPart(Repr::Ip(_))]) {
            let _owns_nothing = ManuallyDrop::new(self);
        }
    }

    /// The same key, no longer borrowing.
    pub fn into_owned(self) -> Key<'static> {
        Key {
            parts: self.parts.into_iter().map(KeyPart::into_owned).collect(),
        }
    }

    pub(crate) fn append_to<'b>(self, other: &mut Key<'b>)
    where
        'a: 'b,
    {
        for part in self.parts {
            other.parts.push(part);
        }
    }
}

impl<'a, T: Into<KeyPart<'a>>> From<T> for Key<'a> {
    #[inline]
    fn from(part: T) -> Self {
        let mut key = Self::new();
        key.push(part);
        key
    }
}

impl<'a, A: Into<KeyPart<'a>>, B: Into<KeyPart<'a>>> From<(A, B)> for Key<'a> {
    #[inline]
    fn from((first, second): (A, B)) -> Self {
        let mut key = Self::from(first);
        key.push(second);
        key
    }
}

/// The parts with ` / ` between them. This is the caller's own text: escape it for where it goes.
impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for part in &self.parts {
            write!(f, "{separator}{part}")?;
            separator = " / ";
        }
        Ok(())
    }
}

/// One value in a [`Key`]: bytes or an address. A number is its decimal text.
#[derive(Clone)]
pub struct KeyPart<'a>(Repr<'a>);

#[derive(Clone)]
enum Repr<'a> {
    Borrowed(&'a [u8]),
    Owned(SmallVec<[u8; 32]>),
    Ip(IpAddr),
}

#[derive(PartialEq, Eq, Hash)]
enum Value<'a> {
    Bytes(&'a [u8]),
    Ip(IpAddr),
}

impl KeyPart<'_> {
    /// Its bytes, unless it is an address.
    #[inline]
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self.value() {
            Value::Bytes(bytes) => Some(bytes),
            Value::Ip(_) => None,
        }
    }

    /// Its address, if it is one.
    #[inline]
    pub fn as_ip(&self) -> Option<IpAddr> {
        match self.0 {
            Repr::Ip(ip) => Some(ip),
            Repr::Borrowed(_) | Repr::Owned(_) => None,
        }
    }

    /// The same part, no longer borrowing.
    pub fn into_owned(self) -> KeyPart<'static> {
        KeyPart(match self.0 {
            Repr::Borrowed(bytes) => Repr::Owned(SmallVec::from_slice(bytes)),
            Repr::Owned(bytes) => Repr::Owned(bytes),
            Repr::Ip(ip) => Repr::Ip(ip),
        })
    }

    #[inline]
    fn value(&self) -> Value<'_> {
        match &self.0 {
            Repr::Borrowed(bytes) => Value::Bytes(bytes),
            Repr::Owned(bytes) => Value::Bytes(bytes),
            Repr::Ip(ip) => Value::Ip(*ip),
        }
    }
}

impl PartialEq for KeyPart<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.value() == other.value()
    }
}

impl Eq for KeyPart<'_> {}

impl std::hash::Hash for KeyPart<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Each part starts with a word that fixes its length, so that parts cannot run together.
        const IPV6: u64 = u64::MAX;
        match self.value() {
            Value::Bytes(bytes) => {
                state.write_u64(bytes.len() as u64);
                state.write(bytes);
            }
            Value::Ip(IpAddr::V4(ip)) => state.write_u64(ipv4_word(ip)),
            Value::Ip(IpAddr::V6(ip)) => {
                state.write_u64(IPV6);
                state.write_u128(ip.to_bits());
            }
        }
    }
}

#[inline]
fn ipv4_word(ip: Ipv4Addr) -> u64 {
    1 << 63 | u64::from(ip.to_bits())
}

impl fmt::Display for KeyPart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value() {
            Value::Bytes(bytes) => String::from_utf8_lossy(bytes).fmt(f),
            Value::Ip(ip) => ip.fmt(f),
        }
    }
}

impl fmt::Debug for KeyPart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}

/// Collects bytes, with no allocation for up to 32 of them.
impl FromIterator<u8> for KeyPart<'_> {
    fn from_iter<I: IntoIterator<Item = u8>>(bytes: I) -> Self {
        Self(Repr::Owned(bytes.into_iter().collect()))
    }
}

macro_rules! key_parts {
    ($($value:ident: $type:ty => $repr:expr,)*) => {$(
        impl<'a> From<$type> for KeyPart<'a> {
            #[inline]
            fn from($value: $type) -> Self {
                Self($repr)
            }
        }
    )*};
}

key_parts! {
    bytes: &'a [u8] => Repr::Borrowed(bytes),
    text: &'a str => Repr::Borrowed(text.as_bytes()),
    text: &'a String => Repr::Borrowed(text.as_bytes()),
    bytes: Vec<u8> => Repr::Owned(bytes.into()),
    text: String => Repr::Owned(text.into_bytes().into()),
    text: Cow<'a, str> => match text {
        Cow::Borrowed(text) => Repr::Borrowed(text.as_bytes()),
        Cow::Owned(text) => Repr::Owned(text.into_bytes().into()),
    },
    ip: IpAddr => Repr::Ip(ip.to_canonical()),
    ip: Ipv4Addr => Repr::Ip(ip.into()),
    ip: Ipv6Addr => Repr::Ip(ip.to_canonical()),
    number: u16 => decimal(number),
    number: u32 => decimal(number),
    number: u64 => decimal(number),
    number: u128 => decimal(number),
    number: usize => decimal(number),
    number: i32 => decimal(number),
    number: i64 => decimal(number),
}

#[inline]
fn decimal(number: impl itoa::Integer) -> Repr<'static> {
    Repr::Owned(SmallVec::from_slice(
        itoa::Buffer::new().format(number).as_bytes(),
    ))
}

/// Reduces keys of any length to 64 bits. Its seed is random, so callers cannot aim for a collision.
#[derive(Clone, Debug, Default)]
pub struct Fingerprinter(foldhash::quality::RandomState);

impl Fingerprinter {
    /// The fingerprint of the key with these parts.
    #[inline]
    pub fn fingerprint(&self, parts: &[KeyPart<'_>]) -> u64 {
        match parts {
            // The commonest key is hashed in registers.
            [KeyPart(Repr::Ip(IpAddr::V4(ip)))] => self.0.hash_one(ipv4_word(*ip)),
            _ => self.fingerprint_any(parts),
        }
    }

    fn fingerprint_any(&self, parts: &[KeyPart<'_>]) -> u64 {
        let mut hasher = self.0.build_hasher();
        std::hash::Hash::hash_slice(parts, &mut hasher);
        hasher.finish()
    }
}
