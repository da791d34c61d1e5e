//! Where this process's control groups are in the file system.

use std::path::{Path, PathBuf};

/// This process's group in one hierarchy.
pub(super) struct Membership {
    /// The group's path from the root of the hierarchy.
    group: PathBuf,
    mount: Mount,
}

struct Mount {
    /// The group that is mounted. A container often sees only its own.
    root: PathBuf,
    point: PathBuf,
}

impl Membership {
    /// The hierarchy of version 1's `controller`, or version 2's if that is empty, from the text of
    /// `/proc/self/cgroup` and `/proc/self/mountinfo`.
    pub(super) fn find(controller: &str, cgroup: &str, mountinfo: &str) -> Option<Self> {
        // Each line is `id:controllers:path`.
        let group = cgroup.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            lists(controllers, controller).then(|| PathBuf::from(path))
        })?;
        let mounts = mountinfo.lines();
        let mounts = mounts.filter_map(|line| Mount::parse(line, controller));
        // Of equals the last is chosen, as it hides any other at its mount point.
        let mount = mounts.max_by_key(|mount| group.starts_with(&mount.root))?;
        Some(Self { group, mount })
    }

    /// The group and its ancestors, as far as they can be seen: each one's path and its folder.
    pub(super) fn visible(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let Mount { root, point } = &self.mount;
        let below = self.group.strip_prefix(root).unwrap_or(Path::new(""));
        let groups = below.ancestors();
        groups
            .map(move |below| (root.join(below), point.join(below)))
            .filter(|(_, folder)| folder.is_dir())
    }

    pub(super) fn group(&self) -> &Path {
        &self.group
    }
}

impl Mount {
    /// A line is `id parent device root point options... - type source options`.
    fn parse(line: &str, controller: &str) -> Option<Self> {
        let (place, kind) = line.split_once(" - ")?;
        let (mut place, mut kind) = (place.split(' ').skip(3), kind.split(' '));
        let is_wanted = match kind.next()? {
            "cgroup2" => controller.is_empty(),
            "cgroup" => lists(kind.nth(1)?, controller),
            _ => false,
        };
        let mut path = || {
            Some(
                place
                    .next()?
                    .replace("\\040", " ")
                    .replace("\\134", "\\")
                    .into(),
            )
        };
        let (root, point) = (path()?, path()?);
        is_wanted.then_some(Self { root, point })
    }
}

fn lists(list: &str, name: &str) -> bool {
    list.split(',').any(|listed| listed == name)
}
