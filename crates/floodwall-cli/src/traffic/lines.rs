//! Lines of bytes, of bounded length.

use std::io::{self, BufRead, Read};

use bytesize::ByteSize;

/// Room for a JSON line whose body is several times the default `max_body`.
pub(super) const MAX_LINE: ByteSize = ByteSize::mib(8);

pub(super) struct Lines<R> {
    reader: R,
    buffer: Vec<u8>,
    count: u64,
}

pub(super) struct Line<'a> {
    /// Counted from 1.
    pub(super) number: u64,
    /// Trimmed, and only the start of a line that is too long.
    pub(super) text: &'a [u8],
    pub(super) is_too_long: bool,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(reader: R) -> Self {
        Self {
            reader,
            buffer: Vec::new(),
            count: 0,
        }
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        self.buffer.clear();
        let mut bounded = self.reader.by_ref().take(MAX_LINE.as_u64() + 1);
        if bounded.read_until(b'\n', &mut self.buffer)? == 0 {
            return Ok(None);
        }
        let is_too_long = bounded.limit() == 0 && !self.buffer.ends_with(b"\n");
        if is_too_long {
            self.reader.skip_until(b'\n')?;
        }
        self.count += 1;
        Ok(Some(Line {
            number: self.count,
            text: trim(&self.buffer),
            is_too_long,
        }))
    }
}

/// Files that were joined leave a byte order mark before a line, and a log that was truncated
/// under its writer leaves NULs.
fn trim(mut line: &[u8]) -> &[u8] {
    while let [0, rest @ ..] | [0xef, 0xbb, 0xbf, rest @ ..] = line {
        line = rest;
    }
    line.trim_ascii()
}
