use std::ops::Range;

use toml::de::DeValue;

use super::source::Source;
use crate::policy::diagnostic::{Diagnostic, Excerpt, Setting, Step};

/// The most characters shown before a place, of it, and after it.
const SHOWN: usize = 80;

/// Turns offsets in a policy's text into lines and columns.
pub(super) struct Places<'a> {
    source: &'a Source,
    line_starts: Vec<usize>,
    /// The text with no passwords in it.
    shown: String,
}

impl<'a> Places<'a> {
    pub(super) fn new(source: &'a Source) -> Self {
        let breaks = source
            .text
            .match_indices('\n')
            .map(|(offset, _)| offset + 1);
        let line_starts = [0].into_iter().chain(breaks).collect();
        Self {
            source,
            line_starts,
            shown: source
                .text
                .split_inclusive('\n')
                .map(without_password)
                .collect(),
        }
    }

    pub(super) fn at(&self, span: Range<usize>, mut diagnostic: Diagnostic) -> Diagnostic {
        let slice = |range| self.shown.get(range).unwrap_or_default();
        let line = self
            .line_starts
            .partition_point(|&start| start <= span.start);
        let before: &str = slice(self.line_starts[line - 1]..span.start);
        let written = self.source.text.get(self.line_starts[line - 1]..span.start);
        let width = written.unwrap_or_default().chars().count();
        diagnostic.message = without_password(&diagnostic.message);
        let text = first_line(slice(span.clone()));
        diagnostic.file.clone_from(&self.source.file);
        diagnostic.excerpt = Some(Box::new(Excerpt {
            line,
            column: width + 1,
            before: before.chars().skip(width.saturating_sub(SHOWN)).collect(),
            after: first_line(slice(span.start + text.len()..self.source.text.len())),
            text,
        }));
        diagnostic
    }
}

/// `line` with a star for each byte of a URL's credentials, even if the URL is mistyped.
fn without_password(line: &str) -> String {
    let after = |mark: &str| line.find(mark).map(|start| start + mark.len());
    let start = after("://")
        .or_else(|| after("url ="))
        .or_else(|| after("url="));
    let mut line = line.to_owned();
    if let Some((start, end)) = start
        .zip(line.rfind('@'))
        .filter(|(start, end)| start < end)
    {
        line.replace_range(start..end, &"*".repeat(end - start));
    }
    line
}

/// Where `setting` is written, or if it is not, the name of the nearest table that could hold it.
pub(super) fn span_of(setting: &Setting, top: &DeValue<'_>) -> Range<usize> {
    let (mut value, mut span, mut name_span) = (top, 0..0, 0..0);
    for step in &setting.0 {
        match step {
            Step::Item(index) => {
                if let Some(item) = value.get(*index) {
                    (value, span) = (item.get_ref(), item.span());
                }
            }
            Step::Value(name) | Step::Name(name) => {
                let entry = value
                    .as_table()
                    .and_then(|table| table.get_key_value(name.as_str()));
                let Some((name, inner)) = entry else {
                    return if value.is_table() { name_span } else { span };
                };
                (value, name_span) = (inner.get_ref(), name.span());
                span = match step {
                    Step::Value(_) if !value.is_table() => inner.span(),
                    _ => name.span(),
                };
            }
        }
    }
    span
}

fn first_line(text: &str) -> String {
    text.chars()
        .take_while(|c| !matches!(c, '\r' | '\n'))
        .take(SHOWN)
        .collect()
}
