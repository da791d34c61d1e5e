//! A container's allowance and its use of it, from Linux's control groups, version 2 or 1.
//!
//! sysinfo reads no CPU quota, and counts a group's file cache as memory in use.

use std::fs;
use std::path::{Path, PathBuf};

use floodwall_core::Timestamp;

use super::mounts::Membership;

/// The groups that this process is in, and their ancestors: any of them can set a limit.
pub(super) struct Cgroups {
    cpu: Vec<CpuGroup>,
    memory: Vec<Folder>,
}

struct CpuGroup {
    quota: Folder,
    /// Version 1 counts use in another controller, which can be mounted apart.
    usage: Folder,
    /// CPU seconds used so far, and when that was read.
    used: Option<(f64, Timestamp)>,
}

/// The files of one group.
#[derive(Clone)]
struct Folder(PathBuf);

impl Cgroups {
    /// Empty where there are no control groups.
    pub(super) fn of_this_process() -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        Self::new(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo"))
    }

    fn new(cgroup: &str, mountinfo: &str) -> Self {
        let [unified, cpu, cpuacct, memory] =
            ["", "cpu", "cpuacct", "memory"].map(|name| Membership::find(name, cgroup, mountinfo));
        let folders = |hierarchy: &Option<Membership>| -> Vec<_> {
            let groups = hierarchy.iter().flat_map(Membership::visible);
            groups.map(|(_, folder)| Folder(folder)).collect()
        };
        let version_2 = folders(&unified).into_iter();
        let version_1 = (cpu.iter().flat_map(Membership::visible)).filter_map(|(group, folder)| {
            Some((Folder(folder), usage_of(&group, cpuacct.as_ref()?)?))
        });
        let pairs = (version_2.map(|folder| (folder.clone(), folder))).chain(version_1);
        let used = None;
        Self {
            cpu: (pairs.map(|(quota, usage)| CpuGroup { quota, usage, used })).collect(),
            memory: [folders(&unified), folders(&memory)].concat(),
        }
    }

    /// The highest share of a CPU quota used since the last call; 0 if there is no quota.
    pub(super) fn cpu(&mut self, now: Timestamp) -> f64 {
        let shares = self.cpu.iter_mut().filter_map(|group| group.share(now));
        shares.fold(0.0, f64::max)
    }

    /// The highest share of a memory limit in use; 0 if there is no limit.
    pub(super) fn memory(&self) -> f64 {
        let share = |group: &Folder| group.memory_v2().or_else(|| group.memory_v1());
        self.memory.iter().filter_map(share).fold(0.0, f64::max)
    }
}

/// The `cpuacct` group of the same path as `group`, or else this process's own. The root's will not
/// do for another group, as it counts the whole machine.
fn usage_of(group: &Path, cpuacct: &Membership) -> Option<Folder> {
    let same = cpuacct.visible().find(|(path, _)| path == group);
    let own = || (cpuacct.visible().next()).filter(|_| cpuacct.group() != Path::new("/"));
    same.or_else(own).map(|(_, folder)| Folder(folder))
}

impl CpuGroup {
    fn share(&mut self, now: Timestamp) -> Option<f64> {
        let (cores, used) = self.read_v2().or_else(|| self.read_v1())?;
        let (before, then) = self.used.replace((used, now))?;
        Some((used - before) / (cores * now.since(then).as_secs_f64()))
    }

    /// The quota in cores, and the CPU seconds used so far.
    fn read_v2(&self) -> Option<(f64, f64)> {
        let max = self.quota.read("cpu.max")?;
        let (quota, period) = max.split_once(' ')?;
        let cores = number(quota)? / number(period)?;
        let micros = field(&self.usage.read("cpu.stat")?, "usage_usec")?;
        Some((cores, micros / 1e6))
    }

    fn read_v1(&self) -> Option<(f64, f64)> {
        let Self { quota, usage, .. } = self;
        let cores = quota.number("cpu.cfs_quota_us")? / quota.number("cpu.cfs_period_us")?;
        Some((cores, usage.number("cpuacct.usage")? / 1e9))
    }
}

impl Folder {
    /// Past `memory.high` the kernel slows the group down, so the lower limit is the one to keep to.
    fn memory_v2(&self) -> Option<f64> {
        let limits = ["memory.max", "memory.high"].map(|file| self.number(file));
        let limit = limits.into_iter().flatten().reduce(f64::min)?;
        let stat = self.read("memory.stat").unwrap_or_default();
        let cache = sum(&stat, &["active_file", "inactive_file", "slab_reclaimable"]);
        Some((self.number("memory.current")? - cache) / limit)
    }

    /// The hierarchical limit covers ancestors that a container cannot see.
    fn memory_v1(&self) -> Option<f64> {
        let own = self.number("memory.limit_in_bytes")?;
        let stat = self.read("memory.stat").unwrap_or_default();
        let limit = field(&stat, "hierarchical_memory_limit").map_or(own, |limit| limit.min(own));
        let cache = sum(&stat, &["total_active_file", "total_inactive_file"]);
        Some((self.number("memory.usage_in_bytes")? - cache) / limit)
    }

    fn number(&self, file: &str) -> Option<f64> {
        number(&self.read(file)?)
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.0.join(file)).ok()
    }
}

fn sum(text: &str, names: &[&str]) -> f64 {
    names.iter().filter_map(|name| field(text, name)).sum()
}

fn field(text: &str, name: &str) -> Option<f64> {
    let mut fields = text.lines().filter_map(|line| line.split_once(' '));
    number(fields.find(|(field, _)| *field == name)?.1)
}

/// `max` and `-1`, which both mean "no limit", are not numbers.
fn number(text: &str) -> Option<f64> {
    text.trim().parse::<u64>().ok().map(|number| number as f64)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn write(root: &Path, files: &[(&str, &str)]) {
        for (path, text) in files {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    /// Each mount is its controllers, which are also its folder's name, and the group that it shows.
    fn mounted(folder: &Path, cgroup: &str, mounts: &[(&str, &str)]) -> Cgroups {
        let line = |&(controllers, root): &(&str, &str)| {
            let kind = if controllers.is_empty() {
                "cgroup2"
            } else {
                "cgroup"
            };
            let point = folder.join(controllers);
            let point = point.display();
            format!("37 36 0:33 {root} {point} rw shared:9 - {kind} cgroup rw,{controllers}\n")
        };
        Cgroups::new(cgroup, &mounts.iter().map(line).collect::<String>())
    }

    fn cpu_over_a_second(cgroups: &mut Cgroups, work: impl FnOnce()) -> f64 {
        cgroups.cpu(Timestamp::EPOCH);
        work();
        cgroups.cpu(Timestamp::EPOCH + Duration::from_secs(1))
    }

    #[test]
    fn a_parent_groups_allowance_counts_and_file_cache_does_not() {
        let root = tempfile::tempdir().unwrap();
        write(
            root.path(),
            &[
                ("pod/app/cpu.max", "max 100000\n"),
                ("pod/app/memory.max", "max\n"),
                ("pod/cpu.max", "50000 100000\n"),
                ("pod/cpu.stat", "usage_usec 1000000\nuser_usec 7\n"),
                ("pod/memory.max", "1000\n"),
                ("pod/memory.current", "900\n"),
                ("pod/memory.stat", "active_file 200\ninactive_file 100\n"),
            ],
        );
        let mut cgroups = mounted(root.path(), "0::/pod/app\n", &[("", "/")]);
        let work = || write(root.path(), &[("pod/cpu.stat", "usage_usec 1250000\n")]);
        assert_eq!(cpu_over_a_second(&mut cgroups, work), 0.5);
        assert_eq!(cgroups.memory(), 0.6);
    }

    #[test]
    fn version_one_is_read_where_the_container_sees_only_its_own_group() {
        let root = tempfile::tempdir().unwrap();
        write(
            root.path(),
            &[
                ("cpu,cpuacct/cpu.cfs_quota_us", "200000\n"),
                ("cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
                ("cpu,cpuacct/cpuacct.usage", "0\n"),
                ("memory/memory.limit_in_bytes", "1000\n"),
                ("memory/memory.usage_in_bytes", "750\n"),
                (
                    "memory/memory.stat",
                    "total_active_file 400\ntotal_inactive_file 100\n",
                ),
            ],
        );
        let membership = "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f\n1:pids:/docker/1f\n";
        let mounts = [("memory", "/docker/1f"), ("cpu,cpuacct", "/docker/1f")];
        let mut cgroups = mounted(root.path(), membership, &mounts);
        let work = || {
            write(
                root.path(),
                &[("cpu,cpuacct/cpuacct.usage", "1500000000\n")],
            )
        };
        assert_eq!(cpu_over_a_second(&mut cgroups, work), 0.75);
        assert_eq!(cgroups.memory(), 0.25);
    }

    #[test]
    fn cpuacct_is_read_where_it_is_mounted_apart_unless_it_counts_the_whole_machine() {
        for (accounted, expected) in [("app", 0.75), ("other", 0.75), ("", 0.0)] {
            let root = tempfile::tempdir().unwrap();
            let usage = format!("cpuacct/{accounted}/cpuacct.usage");
            write(
                root.path(),
                &[
                    ("cpu/app/cpu.cfs_quota_us", "200000\n"),
                    ("cpu/app/cpu.cfs_period_us", "100000\n"),
                    (&usage, "0\n"),
                ],
            );
            let cgroup = format!("2:cpuacct:/{accounted}\n1:cpu:/app\n");
            let mut cgroups = mounted(root.path(), &cgroup, &[("cpu", "/"), ("cpuacct", "/")]);
            let work = || write(root.path(), &[(&usage, "1500000000\n")]);
            assert_eq!(
                cpu_over_a_second(&mut cgroups, work),
                expected,
                "{accounted}"
            );
        }
    }

    #[test]
    fn the_lower_of_the_two_memory_limits_counts() {
        for (max, high) in [("max", "500"), ("1000", "500"), ("500", "max")] {
            let root = tempfile::tempdir().unwrap();
            let files = [
                ("memory.max", max),
                ("memory.high", high),
                ("memory.current", "400"),
            ];
            write(root.path(), &files);
            assert_eq!(mounted(root.path(), "0::/\n", &[("", "/")]).memory(), 0.8);
        }
    }

    #[test]
    fn no_allowance_is_no_pressure() {
        let root = tempfile::tempdir().unwrap();
        write(
            root.path(),
            &[("cpu.max", "max 100000\n"), ("memory.max", "max\n")],
        );
        let mut cgroups = mounted(root.path(), "0::/\nnonsense\n", &[("", "/")]);
        assert_eq!(cpu_over_a_second(&mut cgroups, || ()), 0.0);
        assert_eq!(cgroups.memory(), 0.0);
    }
}
