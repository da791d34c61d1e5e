//! Where a journal's files are, also when a deploy has swapped a link in their path.

use std::fs::{self, OpenOptions};
use std::path::{self, Path, PathBuf};
use std::{env, io};

/// The most entries of one folder that are looked at.
const MAX_ENTRIES: usize = 1000;

/// Tells a file from another that has taken its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FileId(u64, u64);

impl FileId {
    /// That of the file which now has this path, if any does.
    pub(super) fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            Some(Self(metadata.dev(), metadata.ino()))
        }
        // Elsewhere an open file cannot be replaced.
        #[cfg(not(unix))]
        metadata.is_file().then_some(Self(0, 0))
    }
}

/// The absolute path by which every release knows the journal: through links, not past them.
pub(super) fn home(path: &Path) -> io::Result<PathBuf> {
    match path.is_relative() {
        true => path::absolute(through_link(env::current_dir()?).join(path)),
        false => path::absolute(path),
    }
}

/// The working directory is known only by its real path, so this looks for a link to it in the two
/// folders above, where `current` is to `releases/7`.
fn through_link(here: PathBuf) -> PathBuf {
    let nearby = here.ancestors().skip(1).take(2).flat_map(entries);
    let leads_here = |link: &PathBuf| link.canonicalize().is_ok_and(|real| real == here);
    let links = nearby.filter(|entry| entry.is_symlink()).filter(leads_here);
    // Of several, the usual name wins, and then the first by name.
    let link = links.min_by_key(|link| (!link.ends_with("current"), link.clone()));
    link.unwrap_or(here)
}

/// Where `home` would lead if a linked folder in it led to one beside its present target.
pub(super) fn in_other_releases(home: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for link in home.ancestors().skip(1).filter(|link| link.is_symlink()) {
        let (Ok(target), Ok(rest)) = (link.canonicalize(), home.strip_prefix(link)) else {
            continue;
        };
        let releases = target.parent().into_iter().flat_map(entries);
        found.extend(releases.filter_map(|release| release.join(rest).canonicalize().ok()));
    }
    found.sort();
    found.dedup();
    found
}

pub(super) fn log_of(journal: &Path) -> PathBuf {
    with_suffix(journal, "-wal")
}

pub(super) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// For writing a file that, if it is new, only its owner can read.
pub(super) fn private(options: &mut OpenOptions) -> &mut OpenOptions {
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    options.write(true)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.take(MAX_ENTRIES).map(|entry| entry.path())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_working_directory_is_known_by_the_link_that_a_deploy_swaps() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().canonicalize().unwrap().join(name);
        for release in ["releases/6", "releases/7"] {
            fs::create_dir_all(at(release)).unwrap();
        }
        for link in ["a-bookmark", "current"] {
            std::os::unix::fs::symlink("releases/7", at(link)).unwrap();
        }
        assert_eq!(through_link(at("releases/7")), at("current"));
        assert_eq!(through_link(at("releases/6")), at("releases/6"));
    }
}
