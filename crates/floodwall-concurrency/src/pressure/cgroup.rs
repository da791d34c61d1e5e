//! A container's allowance and its use of it, from Linux's control groups, version 2 or 1.
//!
//! sysinfo reads no CPU quota, and counts a group's file cache as memory in use.

use std::fs;
use std::path::{Path, PathBuf};

use floodwall_core::Timestamp;

/// The groups that this process is in, and their ancestors: any of them can set a limit.
pub(super) struct Cgroups(Vec<Group>);

struct Group {
    path: PathBuf,
    /// CPU seconds used so far, and when that was read.
    used: Option<(f64, Timestamp)>,
}

impl Cgroups {
    /// Empty where there are no control groups.
    pub(super) fn of_this_process() -> Self {
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        Self::new(Path::new("/sys/fs/cgroup"), &membership)
    }

    /// Each line of `membership` is `id:controllers:path`, with no controllers in version 2.
    fn new(root: &Path, membership: &str) -> Self {
        let paths = membership.lines().filter_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let wanted = |name| matches!(name, "" | "cpu" | "memory");
            let mount = root.join(controllers);
            let ancestors = Path::new(path.trim_start_matches('/')).ancestors();
            let paths = ancestors.map(move |path| mount.join(path));
            controllers.split(',').any(wanted).then_some(paths)
        });
        let paths = paths.flatten().filter(|path| path.is_dir());
        Self(paths.map(|path| Group { path, used: None }).collect())
    }

    /// The highest share of a CPU quota used since the last call; 0 if there is no quota.
    pub(super) fn cpu(&mut self, now: Timestamp) -> f64 {
        let shares = self.0.iter_mut().filter_map(|group| group.cpu(now));
        shares.fold(0.0, f64::max)
    }

    /// The highest share of a memory limit in use; 0 if there is no limit.
    pub(super) fn memory(&self) -> f64 {
        self.0.iter().filter_map(Group::memory).fold(0.0, f64::max)
    }
}

impl Group {
    fn cpu(&mut self, now: Timestamp) -> Option<f64> {
        let (cores, used) = self.cpu_v2().or_else(|| self.cpu_v1())?;
        let (before, then) = self.used.replace((used, now))?;
        Some((used - before) / (cores * now.since(then).as_secs_f64()))
    }

    /// The quota in cores, and the CPU seconds used so far.
    fn cpu_v2(&self) -> Option<(f64, f64)> {
        let max = self.read("cpu.max")?;
        let (quota, period) = max.split_once(' ')?;
        let cores = number(quota)? / number(period)?;
        Some((cores, self.field("cpu.stat", "usage_usec")? / 1e6))
    }

    fn cpu_v1(&self) -> Option<(f64, f64)> {
        let cores = self.number("cpu.cfs_quota_us")? / self.number("cpu.cfs_period_us")?;
        Some((cores, self.number("cpuacct.usage")? / 1e9))
    }

    fn memory(&self) -> Option<f64> {
        let share = |limit, used, cache| {
            let limit = self.number(limit)?;
            let cache = self.field("memory.stat", cache).unwrap_or(0.0);
            Some((self.number(used)? - cache) / limit)
        };
        share("memory.max", "memory.current", "inactive_file").or_else(|| {
            share(
                "memory.limit_in_bytes",
                "memory.usage_in_bytes",
                "total_inactive_file",
            )
        })
    }

    fn field(&self, file: &str, name: &str) -> Option<f64> {
        let text = self.read(file)?;
        let mut fields = text.lines().filter_map(|line| line.split_once(' '));
        number(fields.find(|(field, _)| *field == name)?.1)
    }

    fn number(&self, file: &str) -> Option<f64> {
        number(&self.read(file)?)
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.path.join(file)).ok()
    }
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
                ("pod/memory.stat", "active_file 1\ninactive_file 300\n"),
            ],
        );
        let mut cgroups = Cgroups::new(root.path(), "0::/pod/app\n");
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
                ("memory/memory.usage_in_bytes", "250\n"),
            ],
        );
        let membership = "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f\n1:pids:/docker/1f\n";
        let mut cgroups = Cgroups::new(root.path(), membership);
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
    fn no_allowance_is_no_pressure() {
        let root = tempfile::tempdir().unwrap();
        write(
            root.path(),
            &[("cpu.max", "max 100000\n"), ("memory.max", "max\n")],
        );
        let mut cgroups = Cgroups::new(root.path(), "0::/\nnonsense\n");
        assert_eq!(cpu_over_a_second(&mut cgroups, || ()), 0.0);
        assert_eq!(cgroups.memory(), 0.0);
    }
}
