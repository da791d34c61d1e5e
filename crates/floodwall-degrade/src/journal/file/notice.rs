//! `NAME-owner`, which tells other processes what they cannot read from a locked journal.
//!
//! It has a bit for each group of subjects with a write waiting, so that a process which overlaps
//! this one lets no write overtake. Then comes the journal's path as the settings spell it, by which
//! the next release finds it. It exists while the journal is open or has writes.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::mem;
use std::path::{Path, PathBuf};

use super::paths;

const VERSION: u8 = 1;
const GROUPS: usize = 1 << 15;
/// The version and the bits.
const HEAD: usize = 1 + GROUPS / 8;
const LONGEST: u64 = 64 << 10;

/// How many waiting writes each group of subjects has.
#[derive(Debug)]
pub(super) struct Subjects {
    counts: Vec<u32>,
    head: Vec<u8>,
    has_changed: bool,
}

/// The notice of a journal that this process has.
pub(super) struct Notice(File);

/// The notice of another process.
pub(super) struct Posted(Vec<u8>);

impl Subjects {
    pub(super) fn add(&mut self, subject: u64) {
        self.counts[group(subject)] += 1;
        self.flip_if(subject, 1);
    }

    pub(super) fn remove(&mut self, subject: u64) {
        self.counts[group(subject)] -= 1;
        self.flip_if(subject, 0);
    }

    /// What a notice must start with, if that differs from last time or is `wanted` anyway.
    pub(super) fn take_head(&mut self, wanted: bool) -> Option<Vec<u8>> {
        (mem::take(&mut self.has_changed) || wanted).then(|| self.head.clone())
    }

    fn flip_if(&mut self, subject: u64, count: u32) {
        if self.counts[group(subject)] == count {
            let (byte, mask) = bit(subject);
            self.head[byte] ^= mask;
            self.has_changed = true;
        }
    }
}

impl Default for Subjects {
    fn default() -> Self {
        let mut head = vec![0; HEAD];
        head[0] = VERSION;
        Self {
            counts: vec![0; GROUPS],
            head,
            has_changed: false,
        }
    }
}

impl Notice {
    pub(super) fn post(journal: &Path, head: &[u8], home: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        let mut file = paths::private(options.create(true)).open(path_of(journal))?;
        let whole = [head, home.as_os_str().as_encoded_bytes()].concat();
        file.write_all(&whole)?;
        file.set_len(whole.len() as u64)?;
        file.sync_all()?;
        Ok(Self(file))
    }

    /// The bits matter only while this process lives, so they are not synced.
    pub(super) fn update(&mut self, head: &[u8]) -> io::Result<()> {
        self.0.rewind()?;
        self.0.write_all(head)
    }

    pub(super) fn remove(journal: &Path) {
        let _ = fs::remove_file(path_of(journal));
    }
}

impl Posted {
    pub(super) fn read(journal: &Path) -> Option<Self> {
        let (file, mut bytes) = (File::open(path_of(journal)).ok()?, Vec::new());
        file.take(LONGEST).read_to_end(&mut bytes).ok()?;
        (bytes.len() >= HEAD && bytes[0] == VERSION).then_some(Self(bytes))
    }

    pub(super) fn may_have(&self, subject: u64) -> bool {
        let (byte, mask) = bit(subject);
        self.0[byte] & mask != 0
    }

    pub(super) fn is_for(&self, home: &Path) -> bool {
        self.0[HEAD..] == *home.as_os_str().as_encoded_bytes()
    }
}

fn path_of(journal: &Path) -> PathBuf {
    paths::with_suffix(journal, "-owner")
}

fn group(subject: u64) -> usize {
    (subject % GROUPS as u64) as usize
}

fn bit(subject: u64) -> (usize, u8) {
    (1 + group(subject) / 8, 1 << (group(subject) % 8))
}
