use foldhash::HashMap;

/// Path patterns by their segments. Unlike a router it finds all that may fit, not the best one.
#[derive(Debug, Default)]
pub(super) struct PathTree {
    literal: HashMap<Box<[u8]>, Self>,
    parameter: Option<Box<Self>>,
    /// The number of the patterns that end here.
    end: Option<usize>,
    /// The number of those that take whatever follows.
    rest: Option<usize>,
}

impl PathTree {
    /// Deeper segments are left to the rule's own test, which keeps recursion shallow.
    const MAX_DEPTH: usize = 32;

    /// The number of `pattern`, which is `next` unless a pattern of the same shape has one.
    pub(super) fn insert(&mut self, pattern: &str, next: usize) -> usize {
        let mut node = self;
        for (depth, segment) in pattern.split('/').skip(1).enumerate() {
            if segment.contains("{*") || depth == Self::MAX_DEPTH {
                return *node.rest.get_or_insert(next);
            }
            node = match segment.contains(['{', '}']) {
                true => node.parameter.get_or_insert_default(),
                false => node.literal.entry(segment.as_bytes().into()).or_default(),
            };
        }
        *node.end.get_or_insert(next)
    }

    /// Shows `found` the number of each pattern that `path` may fit.
    pub(super) fn find(&self, path: &[u8], found: &mut impl FnMut(usize)) {
        let Some(path) = path.strip_prefix(b"/") else {
            return self.end.into_iter().for_each(found);
        };
        self.rest.into_iter().for_each(&mut *found);
        let length = path.iter().position(|&byte| byte == b'/');
        let (segment, later) = path.split_at(length.unwrap_or(path.len()));
        for next in self
            .literal
            .get(segment)
            .into_iter()
            .chain(self.parameter.as_deref())
        {
            next.find(later, found);
        }
    }
}
