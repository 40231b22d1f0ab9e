//! Calls, times and errors by command.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;

use crate::Command;

/// Scripts can invent error codes, so those past these limits count only towards the total.
const MAX_ERROR_CODES: usize = 128;
const MAX_CODE_LEN: usize = 32;
/// Longer calls fall in a histogram's last bucket.
const MAX_TRACKED_NANOS: u64 = 60_000_000_000;
/// Of a brief command's calls from scripts, one in so many is timed.
const SCRIPT_SAMPLING: u64 = 16;
/// More than there are commands, which lie side by side in a few arrays, so that few share a hint.
const HINTS: usize = 2048;

#[derive(Clone, Default)]
pub(crate) struct CommandStats {
    commands: Vec<Figures>,
    /// By [`hint_index`], where in `commands` a command was last found.
    hints: Vec<u16>,
    pub(crate) errors: BTreeMap<Box<[u8]>, u64>,
    pub(crate) error_count: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Figures {
    /// The command's.
    address: usize,
    pub(crate) name: &'static str,
    pub(crate) calls: u64,
    pub(crate) nanos: u64,
    pub(crate) rejected: u64,
    pub(crate) failed: u64,
    pub(crate) slow: Slow,
    /// In nanoseconds. Absent until a call is timed with `latency-tracking` on.
    pub(crate) histogram: Option<Histogram<u64>>,
    /// What the latest timed call from a script took.
    nanos_in_script: u64,
    /// The calls since, which are taken to last as long. [`CommandStats::add`] counts them as if they
    /// were in the histogram already.
    estimated: u64,
}

/// The calls that went to the slow log.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slow {
    pub(crate) count: u64,
    pub(crate) nanos: u64,
    pub(crate) longest: u64,
}

impl Slow {
    pub(crate) fn add(&mut self, other: Self) {
        self.count += other.count;
        self.nanos += other.nanos;
        self.longest = self.longest.max(other.longest);
    }
}

impl Figures {
    /// Counts a script's call without timing it, unless it is this call's turn to be timed.
    #[inline]
    pub(super) fn estimate_call(&mut self, tracks_latency: bool) -> bool {
        if self.nanos_in_script == 0 || self.calls.is_multiple_of(SCRIPT_SAMPLING) {
            return false;
        }
        self.calls += 1;
        self.nanos += self.nanos_in_script;
        self.estimated += u64::from(tracks_latency);
        true
    }

    pub(super) fn renew_estimate(&mut self, nanos: u64) {
        let (earlier, calls) = (self.nanos_in_script, self.estimated);
        self.record(earlier, calls);
        (self.nanos_in_script, self.estimated) = (nanos, 0);
    }

    #[inline]
    pub(super) fn record(&mut self, nanos_each: u64, calls: u64) {
        if calls > 0 {
            self.histogram().saturating_record_n(nanos_each, calls);
        }
    }

    #[inline]
    fn histogram(&mut self) -> &mut Histogram<u64> {
        self.histogram.get_or_insert_with(|| {
            Histogram::new_with_max(MAX_TRACKED_NANOS, 1).expect("the bounds are valid")
        })
    }
}

#[inline]
fn hint_index(address: usize) -> usize {
    address / size_of::<Command>() % HINTS
}

impl CommandStats {
    #[inline]
    pub(super) fn of(&mut self, command: &Command) -> &mut Figures {
        self.at(std::ptr::from_ref(command).addr(), command.name)
    }

    #[inline]
    fn at(&mut self, address: usize, name: &'static str) -> &mut Figures {
        let hinted = self.hints.get(hint_index(address)).map_or(0, |&place| place.into());
        match self.commands.get(hinted) {
            Some(figures) if figures.address == address => &mut self.commands[hinted],
            _ => self.find_or_add(address, name),
        }
    }

    #[cold]
    fn find_or_add(&mut self, address: usize, name: &'static str) -> &mut Figures {
        let found = self.commands.iter().position(|figures| figures.address == address);
        let place = found.unwrap_or(self.commands.len());
        if found.is_none() {
            self.commands.push(Figures { address, name, ..Figures::default() });
        }
        self.hints.resize(HINTS, 0);
        self.hints[hint_index(address)] = place as u16;
        &mut self.commands[place]
    }

    /// In no order.
    pub(crate) fn commands(&self) -> impl Iterator<Item = &Figures> {
        self.commands.iter()
    }

    /// The slow calls of all commands.
    pub(crate) fn slow(&self) -> Slow {
        let mut slow = Slow::default();
        self.commands().for_each(|figures| slow.add(figures.slow));
        slow
    }

    /// The histograms make the figures per command slow to copy, so they can be left out.
    pub(crate) fn copy(&self, per_command: bool) -> Self {
        let commands = if per_command { self.commands.clone() } else { Vec::new() };
        let (errors, error_count) = (self.errors.clone(), self.error_count);
        Self { commands, hints: Vec::new(), errors, error_count }
    }

    pub(crate) fn by_name(&self) -> Vec<&Figures> {
        let mut commands: Vec<_> = self.commands().collect();
        commands.sort_unstable_by_key(|figures| figures.name);
        commands
    }

    pub(super) fn count_rejection(&mut self, command: Option<&Command>, error: &[u8]) {
        if let Some(command) = command {
            self.of(command).rejected += 1;
        }
        self.count_error(error);
    }

    pub(super) fn count_error(&mut self, error: &[u8]) {
        self.error_count += 1;
        let head = &error[..error.len().min(MAX_CODE_LEN)];
        let code = memchr::memchr(b' ', head).map_or(&b"ERR"[..], |end| &head[..end]);
        self.count_code(code, 1);
    }

    fn count_code(&mut self, code: &[u8], amount: u64) {
        if let Some(count) = self.errors.get_mut(code) {
            *count += amount;
        } else if self.errors.len() < MAX_ERROR_CODES {
            self.errors.insert(code.into(), amount);
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for theirs in &other.commands {
            let ours = self.at(theirs.address, theirs.name);
            ours.calls += theirs.calls;
            ours.nanos += theirs.nanos;
            ours.rejected += theirs.rejected;
            ours.failed += theirs.failed;
            ours.slow.add(theirs.slow);
            ours.record(theirs.nanos_in_script, theirs.estimated);
            if let Some(histogram) = &theirs.histogram {
                let sum = ours.histogram().add(histogram);
                sum.expect("all histograms have the same bounds");
            }
        }
        self.add_errors(other);
    }

    fn add_errors(&mut self, other: &Self) {
        for (code, &count) in &other.errors {
            self.count_code(code, count);
        }
        self.error_count += other.error_count;
    }
}
