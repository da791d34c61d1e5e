//! Tells from the start of a body that it is not what a rule wants, so that uploads and streams
//! pass without being read. Whatever is in doubt is read on.

use http::HeaderMap;
use http::header::CONTENT_TYPE;

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

/// What a body is read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Json,
    Form,
    /// Any bytes at all.
    Raw,
}

impl Format {
    /// How to read a form. axum takes any bytes as one if the request says that they are.
    pub(super) fn of_form(headers: &HeaderMap) -> Self {
        const FORM: &[u8] = b"application/x-www-form-urlencoded";
        let is_declared = headers.get_all(CONTENT_TYPE).iter().any(|line| {
            let start = line.as_bytes().trim_ascii().get(..FORM.len());
            start.is_some_and(|start| start.eq_ignore_ascii_case(FORM))
        });
        if is_declared { Self::Raw } else { Self::Form }
    }
}

/// Follows a body piece by piece.
#[derive(Debug, Default)]
pub(super) struct Sniffer {
    buffered: u64,
    json: JsonState,
    depth: u64,
    not_json_at: Option<u64>,
    is_past_first_name: bool,
    not_form_at: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
enum JsonState {
    #[default]
    Before,
    Inside,
    InString,
    InEscape,
    After,
}

impl Sniffer {
    pub(super) fn feed(&mut self, piece: &[u8]) {
        if !self.is_past_first_name
            && let Some((at, can_be_form)) = end_of_first_name(piece)
        {
            self.is_past_first_name = true;
            self.not_form_at = (!can_be_form).then_some(self.buffered + at as u64);
        }
        if self.not_json_at.is_none() {
            let mut bytes = (self.buffered..).zip(piece);
            let stray = bytes.find(|&(at, &byte)| !self.continues_json(at, byte));
            self.not_json_at = stray.map(|(at, _)| at);
        }
        self.buffered += piece.len() as u64;
    }

    /// How many bytes it has been fed.
    pub(super) fn buffered(&self) -> u64 {
        self.buffered
    }

    /// Whether the first `limit` bytes show that the body is not in this format.
    pub(super) fn rules_out(&self, format: Format, limit: u64) -> bool {
        let stray = match format {
            Format::Json => self.not_json_at,
            Format::Form => self.not_form_at,
            Format::Raw => None,
        };
        stray.is_some_and(|at| at < limit)
    }

    #[inline]
    fn continues_json(&mut self, at: u64, byte: u8) -> bool {
        use JsonState::{After, Before, InEscape, InString, Inside};
        self.json = match (self.json, byte) {
            (InString, b'"') => Inside,
            (InString, b'\\') => InEscape,
            (InString | InEscape, 0x20..) => InString,
            (Before | Inside | After, b' ' | b'\t' | b'\r' | b'\n') => self.json,
            (Before | Inside, b'{' | b'[') => {
                self.depth += 1;
                Inside
            }
            (Inside, b'}' | b']') => {
                self.depth -= 1;
                if self.depth == 0 { After } else { Inside }
            }
            (Inside, b'"') => InString,
            (Inside, b'0'..=b'9' | b',' | b':' | b'-' | b'+' | b'.' | b'E') => Inside,
            (Inside, _) if b"truefalsn".contains(&byte) => Inside,
            (Before, _) if at < 3 && BOM[at as usize] == byte => Before,
            _ => return false,
        };
        true
    }
}

/// Whether a whole body that does not say it is a form can be one.
pub(super) fn can_be_form(body: &[u8]) -> bool {
    end_of_first_name(body).is_none_or(|(_, can_be_form)| can_be_form)
}

/// Multipart bodies, gRPC and most files have a control character before any `=`; forms do not.
fn end_of_first_name(bytes: &[u8]) -> Option<(usize, bool)> {
    let at = bytes.iter().position(|&byte| byte == b'=' || byte < 0x20)?;
    Some((at, bytes[at] == b'='))
}
