use std::ptr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use parking_lot::Mutex;

use super::buffer::Buffer;
use super::json::{Copies, Pointer};
use super::sniff::{self, BOM, Format};
use super::types::InMemory;
use crate::Head;

/// The extension in which all rules share what is known of a request's body.
#[derive(Clone)]
pub(super) struct BufferedBody {
    pub(super) buffer: Arc<Mutex<Buffer>>,
    /// All of the body, outside the lock so that keys can borrow from it.
    pub(super) whole: Option<Bytes>,
    pub(super) json: Vec<(Pointer, Copies)>,
    pub(super) is_compressed: bool,
    /// The length that the request's body had once this was set up.
    pub(super) body_len: Option<u64>,
}

impl BufferedBody {
    /// Whether the request has one, and no layer has since consumed, replaced or decompressed the
    /// body that it describes.
    pub(super) fn is_current(head: &mut Head) -> bool {
        let Some(buffered) = head.extensions().get::<Self>() else {
            return false;
        };
        let is_resized =
            matches!((buffered.body_len, head.body_len()), (Some(a), Some(b)) if a != b);
        if is_resized || buffered.is_compressed != is_compressed(head) {
            return false;
        }
        let buffer = buffered.buffer.clone();
        match InMemory::of(head.body_as_any()) {
            Some(body) => {
                let (now, then) = (body.as_slice(), buffer.lock().bytes());
                ptr::eq(now, &*then) || now == then
            }
            None => buffer.lock().is_standing_in,
        }
    }

    pub(super) fn json_copies(&self, pointer: &Pointer) -> Option<&Copies> {
        let found = self.json.iter().find(|(known, _)| known == pointer);
        found.map(|(_, copies)| copies)
    }
}

/// The values at `pointer`, if the body has been prepared for it.
pub(crate) fn json_copies<'a>(head: &'a Head, pointer: &Pointer) -> Option<&'a Copies> {
    head.extensions()
        .get::<BufferedBody>()?
        .json_copies(pointer)
}

/// The body if it has been read and can be a form, or else an empty form.
pub(crate) fn form(head: &Head) -> &[u8] {
    let buffered = head.extensions().get::<BufferedBody>();
    let body = buffered.and_then(|buffered| buffered.whole.as_deref());
    body.filter(|body| sniff::can_be_form(body) || Format::of_form(head.headers()) == Format::Raw)
        .map_or(&[], without_bom)
}

pub(super) fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix(BOM).unwrap_or(body)
}

pub(super) fn is_compressed(head: &Head) -> bool {
    let lines = head.headers().get_all(CONTENT_ENCODING).into_iter();
    lines
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
        .any(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"identity"))
}
