use indexmap::IndexMap;

use super::path_pattern::Segment;
use super::{PathPattern, Strictness};

/// With one entry, which is usual, it compares and does not hash.
pub(super) type Map<K, V> = IndexMap<K, V, foldhash::fast::RandomState>;

/// Path patterns by their segments. Unlike a router it finds all that fit, not the best one.
pub(super) struct PathTree {
    /// The root is first. In a list, a deep pattern costs no stack.
    nodes: Vec<Node>,
}

#[derive(Default)]
struct Node {
    literals: Map<Box<[u8]>, usize>,
    /// The parameters and catch-alls that can follow, each with its node.
    wildcards: Vec<(Segment, usize)>,
    /// The numbers of the patterns that end here.
    numbers: Vec<usize>,
}

impl PathTree {
    pub(super) fn insert(&mut self, pattern: PathPattern, number: usize) {
        let mut at = 0;
        for segment in pattern.segments {
            let next = self.nodes.len();
            let node = &mut self.nodes[at];
            at = match segment {
                Segment::Literal(text) => {
                    *node.literals.entry(text.as_bytes().into()).or_insert(next)
                }
                _ => match node.wildcards.iter().find(|(known, _)| *known == segment) {
                    Some(&(_, known)) => known,
                    None => {
                        node.wildcards.push((segment, next));
                        next
                    }
                },
            };
            if at == next {
                self.nodes.push(Node::default());
            }
        }
        self.nodes[at].numbers.push(number);
    }

    /// Whether `wanted` accepts the number of a pattern that the whole of `path` fits.
    pub(super) fn any(
        &self,
        path: &[u8],
        strictness: Strictness,
        wanted: &mut impl FnMut(usize) -> bool,
    ) -> bool {
        path.starts_with(b"/") && self.any_from(0, path, strictness, wanted)
    }

    /// `path` is empty, or starts with a slash.
    fn any_from(
        &self,
        mut at: usize,
        mut path: &[u8],
        strictness: Strictness,
        wanted: &mut impl FnMut(usize) -> bool,
    ) -> bool {
        loop {
            let node = &self.nodes[at];
            let (rest, mut next) = match path.split_first() {
                Some((_, rest)) => (rest, node.literal(rest)),
                None if node.numbers.iter().any(|&number| wanted(number)) => return true,
                None => (path, None),
            };
            // Only a path that leads several ways costs a call.
            for (wildcard, child) in &node.wildcards {
                if let Some(later) = after(wildcard, rest, strictness)
                    && let Some((other, path)) = next.replace((*child, later))
                    && self.any_from(other, path, strictness, wanted)
                {
                    return true;
                }
            }
            let Some(next) = next else { return false };
            (at, path) = next;
        }
    }
}

impl Node {
    /// The node of the first segment of `rest`, and what follows that segment.
    #[inline]
    fn literal<'a>(&self, rest: &'a [u8]) -> Option<(usize, &'a [u8])> {
        let (text, &child) = self.literals.first()?;
        if self.literals.len() == 1 {
            let later = rest.strip_prefix(&**text)?;
            return matches!(later, [] | [b'/', ..]).then_some((child, later));
        }
        let (segment, later) = split_segment(rest);
        Some((*self.literals.get(segment)?, later))
    }
}

impl Default for PathTree {
    fn default() -> Self {
        Self {
            nodes: vec![Node::default()],
        }
    }
}

#[inline]
fn split_segment(rest: &[u8]) -> (&[u8], &[u8]) {
    let length = rest.iter().position(|&byte| byte == b'/');
    rest.split_at(length.unwrap_or(rest.len()))
}

/// What `wildcard` leaves of `rest`, if it fits.
#[inline]
fn after<'a>(wildcard: &Segment, rest: &'a [u8], strictness: Strictness) -> Option<&'a [u8]> {
    let (value, later, can_be_empty) = match wildcard {
        Segment::Literal(_) => return None,
        // axum lets a parameter be empty, unless it ends the path.
        Segment::Parameter { prefix, suffix } => {
            let (mut value, later) = split_segment(rest);
            if !prefix.is_empty() || !suffix.is_empty() {
                value = (value.strip_prefix(prefix.as_bytes())?).strip_suffix(suffix.as_bytes())?;
            }
            (value, later, !later.is_empty())
        }
        // `nest_service` also serves its prefix alone, with a slash or without.
        Segment::CatchAll { prefix } => (rest.strip_prefix(prefix.as_bytes())?, &[][..], true),
    };
    let fits = match strictness {
        Strictness::Loose => can_be_empty || !value.is_empty(),
        // Without its slashes and dots, the path may be another handler's.
        Strictness::Strict => value.iter().any(|byte| !matches!(byte, b'/' | b'.')),
    };
    fits.then_some(later)
}
