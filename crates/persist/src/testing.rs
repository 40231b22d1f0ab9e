//! For tests: a disk in memory that promises no more than a real one, and fails at seeded points.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use crate::{Disk, Input, Output};

/// What is found after a power cut.
pub type Image = BTreeMap<PathBuf, Vec<u8>>;

#[derive(Clone, Default)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    files: Vec<File>,
    names: BTreeMap<PathBuf, usize>,
    synced_names: BTreeMap<PathBuf, usize>,
    folders: BTreeSet<PathBuf>,
    synced_folders: BTreeSet<PathBuf>,
    pub rng: Rng,
    /// The chances that a write fails, and that any other change does.
    pub write_failures: f64,
    pub other_failures: f64,
    /// The chance that a power cut is recorded before a change.
    pub power_cuts: f64,
    /// What clients have been told will last.
    pub promised: Vec<u64>,
    /// While this has a sender, creating a file waits.
    pub holds_new_files: Option<crossbeam_channel::Receiver<()>>,
    /// Likewise for syncing a file.
    pub holds_syncs: Option<crossbeam_channel::Receiver<()>>,
    /// How long each write takes.
    pub write_time: Duration,
    pub last_writer: Option<ThreadId>,
    pub images: Vec<(Image, Vec<u64>)>,
}

#[derive(Default)]
struct File {
    bytes: Vec<u8>,
    synced: Vec<u8>,
    /// As on Linux, a failed sync drops the unsynced bytes for good, and each handle learns of it once.
    has_failed: bool,
}

struct Handle {
    disk: SimulatedDisk,
    file: usize,
    knows_of_failure: bool,
}

impl State {
    /// Each unsynced name may or may not have reached the disk, and so may any start of unsynced bytes.
    pub fn record_power_cut(&mut self) {
        let mut image = Image::new();
        let paths: BTreeSet<_> = self.names.keys().chain(self.synced_names.keys()).collect();
        // One toss for each file, because a rename reaches the disk whole or not at all.
        let is_current: Vec<_> = self.files.iter().map(|_| self.rng.bool()).collect();
        for path in paths {
            let file = self.names.get(path).unwrap_or_else(|| &self.synced_names[path]);
            let names = if is_current[*file] { &self.names } else { &self.synced_names };
            let folder = folder_of(path);
            if let Some(file) = names.get(path).map(|&file| &self.files[file])
                && (folder == Path::new(".") || self.synced_folders.contains(folder))
            {
                let bytes = match file.bytes.starts_with(&file.synced) {
                    true if !file.has_failed => {
                        &file.bytes[..self.rng.usize(file.synced.len()..=file.bytes.len())]
                    }
                    _ => &file.synced,
                };
                image.insert(path.clone(), bytes.to_vec());
            }
        }
        self.images.push((image, self.promised.clone()));
    }

    fn attempt(&mut self, failures: f64) -> io::Result<()> {
        if self.rng.f64() < self.power_cuts {
            self.record_power_cut();
        }
        if self.rng.f64() < failures { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        Ok(*self.names.get(path).ok_or(ErrorKind::NotFound)?)
    }
}

fn folder_of(path: &Path) -> &Path {
    let folder = path.parent().filter(|folder| *folder != Path::new(""));
    folder.unwrap_or(Path::new("."))
}

impl SimulatedDisk {
    pub fn holding(image: Image) -> Self {
        let mut state = State::default();
        for (path, bytes) in image {
            state.folders.insert(folder_of(&path).into());
            state.names.insert(path, state.files.len());
            state.files.push(File { synced: bytes.clone(), bytes, has_failed: false });
        }
        (state.synced_names, state.synced_folders) = (state.names.clone(), state.folders.clone());
        Self(Arc::new(Mutex::new(state)))
    }

    /// The disk that a start would find after a power cut now.
    pub fn after_power_cut(&self) -> Self {
        let mut state = self.state();
        state.record_power_cut();
        let (image, _) = state.images.pop().expect("it has just been recorded");
        let disk = Self::holding(image);
        disk.state().rng = state.rng.fork();
        disk
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    fn change(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        let failures = state.other_failures;
        state.attempt(failures)?;
        Ok(state)
    }
}

impl Disk for SimulatedDisk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn Output>> {
        let hold = self.state().holds_new_files.clone();
        _ = hold.map(|hold| hold.recv());
        let mut file = self.append(path)?;
        file.truncate(0)?;
        Ok(file)
    }

    fn append(&self, path: &Path) -> io::Result<Box<dyn Output>> {
        let state = &mut *self.change()?;
        let file = *state.names.entry(path.into()).or_insert_with(|| {
            state.files.push(File::default());
            state.files.len() - 1
        });
        let knows_of_failure = state.files[file].has_failed;
        Ok(Box::new(Handle { disk: self.clone(), file, knows_of_failure }))
    }

    fn read(&self, path: &Path) -> io::Result<Input> {
        let state = self.state();
        let bytes = state.files[state.find(path)?].bytes.clone();
        Ok(Input { size: bytes.len() as u64, reader: Box::new(Cursor::new(bytes)) })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.change()?;
        let file = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
        state.names.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change()?.names.remove(path).ok_or(ErrorKind::NotFound)?;
        Ok(())
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.change()?.folders.insert(path.into());
        Ok(())
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let state = &mut *self.change()?;
        if folder == Path::new(".") {
            state.synced_folders.clone_from(&state.folders);
        }
        state.synced_names.retain(|path, _| folder_of(path) != folder);
        let inside = state.names.iter().filter(|(path, _)| folder_of(path) == folder);
        state.synced_names.extend(inside.map(|(path, file)| (path.clone(), *file)));
        Ok(())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let state = self.state();
        let names = state.names.keys().filter_map(|path| path.strip_prefix(folder).ok());
        Ok(names.map(|name| name.display().to_string()).collect())
    }
}

impl Write for Handle {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let write_time = self.disk.state().write_time;
        thread::sleep(write_time);
        let state = &mut *self.disk.state();
        state.last_writer = Some(thread::current().id());
        state.attempt(state.write_failures)?;
        let len = if state.rng.bool() { bytes.len() } else { bytes.len().div_ceil(2) };
        state.files[self.file].bytes.extend(&bytes[..len]);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Handle {
    fn sync(&mut self) -> io::Result<()> {
        let hold = self.disk.state().holds_syncs.clone();
        _ = hold.map(|hold| hold.recv());
        let state = &mut *self.disk.state();
        let outcome = state.attempt(state.other_failures);
        let file = &mut state.files[self.file];
        file.has_failed |= outcome.is_err();
        if !file.has_failed {
            file.synced.clone_from(&file.bytes);
        } else if !std::mem::replace(&mut self.knows_of_failure, true) {
            return Err(ErrorKind::StorageFull.into());
        }
        outcome
    }

    fn truncate(&mut self, size: u64) -> io::Result<()> {
        let file = &mut self.disk.change()?.files[self.file];
        file.bytes.truncate(size as usize);
        // Emptying the file also clears its failed sync.
        file.has_failed &= size > 0;
        self.knows_of_failure &= size > 0;
        Ok(())
    }
}
