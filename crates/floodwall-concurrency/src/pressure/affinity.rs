//! The processors that this process may run on. Linux's list covers both CPU sets and affinity.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

/// Ranges of processor numbers. With none, every processor is allowed.
#[derive(Debug, Default)]
pub(super) struct Affinity(Vec<RangeInclusive<usize>>);

impl Affinity {
    /// What any thread may use, on a machine with so many processors.
    pub(super) fn of_this_process(processors: usize) -> Self {
        Self::of_threads(Path::new("/proc/self/task"), processors)
    }

    /// The mean use of the allowed processors, given each one's name and use. It is `None` if none
    /// of them is there.
    pub(super) fn mean<'a>(&self, usage: impl Iterator<Item = (&'a str, f64)>) -> Option<f64> {
        let allowed = usage.filter(|(name, _)| {
            let number = name.strip_prefix("cpu").and_then(|text| text.parse().ok());
            number.is_some_and(|number| self.allows(number))
        });
        let (count, sum) = allowed.fold((0.0, 0.0), |(count, sum), (_, used)| {
            (count + 1.0, sum + used)
        });
        (count > 0.0).then(|| sum / count)
    }

    /// A server may pin each of its threads to a processor, so one thread does not speak for all.
    fn of_threads(folder: &Path, processors: usize) -> Self {
        let mut affinity = Self::default();
        for thread in fs::read_dir(folder).into_iter().flatten().flatten() {
            let status = fs::read_to_string(thread.path().join("status")).unwrap_or_default();
            for range in allowed_in(&status) {
                if !affinity.0.contains(&range) {
                    affinity.0.push(range);
                }
            }
            if (0..processors).all(|number| affinity.allows(number)) {
                break;
            }
        }
        affinity
    }

    fn allows(&self, number: usize) -> bool {
        self.0.iter().any(|range| range.contains(&number))
    }
}

/// Reads a line such as `Cpus_allowed_list: 0-3,8`.
fn allowed_in(status: &str) -> impl Iterator<Item = RangeInclusive<usize>> {
    let list = (status.lines()).find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    list.unwrap_or_default().split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mean_with(lists: &[&str]) -> Option<f64> {
        let folder = tempfile::tempdir().unwrap();
        for (id, list) in lists.iter().enumerate() {
            let thread = folder.path().join(id.to_string());
            fs::create_dir(&thread).unwrap();
            let status = format!("Cpus_allowed:\tff\nCpus_allowed_list:\t{list}\n");
            fs::write(thread.join("status"), status).unwrap();
        }
        let usage = [("cpu0", 0.0), ("cpu1", 0.0), ("cpu2", 1.0), ("cpu3", 1.0)];
        Affinity::of_threads(folder.path(), 4).mean(usage.into_iter())
    }

    #[test]
    fn only_the_processors_that_some_thread_may_use_count() {
        assert_eq!(mean_with(&["2-3"]), Some(1.0));
        assert_eq!(mean_with(&["0,3"]), Some(0.5));
        assert_eq!(mean_with(&["3", "0", "3"]), Some(0.5));
        assert_eq!(mean_with(&["0-63"]), Some(0.5));
    }

    #[test]
    fn a_list_that_names_no_known_processor_says_nothing() {
        for lists in [&[][..], &["nonsense"], &["8-9"]] {
            assert_eq!(mean_with(lists), None);
        }
    }
}
