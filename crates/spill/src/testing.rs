//! A disk in memory, whose faults follow from a seed.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::{Disk, DiskFile};

#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

pub struct State {
    rng: fastrand::Rng,
    /// The chance that a write fails, after some of its bytes.
    pub write_failures: f64,
    /// The chance that a read fails, or gives a wrong bit.
    pub read_failures: f64,
    pub files: usize,
    /// The size of all files.
    pub used: usize,
}

impl SimulatedDisk {
    pub fn new(seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed);
        let state = State { rng, write_failures: 0.0, read_failures: 0.0, files: 0, used: 0 };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

impl Disk for SimulatedDisk {
    fn create(&self) -> io::Result<Box<dyn DiskFile>> {
        self.state().files += 1;
        Ok(Box::new(SimulatedFile { disk: self.clone(), bytes: Mutex::default() }))
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    bytes: Mutex<Vec<u8>>,
}

impl DiskFile for SimulatedFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (mut disk, mut file) = (self.disk.state(), self.bytes.lock());
        assert_eq!(offset, file.len() as u64, "files are only appended to");
        let fails = disk.rng.f64() < disk.write_failures;
        let len = if fails { disk.rng.usize(..bytes.len()) } else { bytes.len() };
        file.extend_from_slice(&bytes[..len]);
        disk.used += len;
        if fails { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let mut disk = self.disk.state();
        bytes.copy_from_slice(&self.bytes.lock()[offset as usize..][..bytes.len()]);
        if disk.rng.f64() < disk.read_failures {
            if disk.rng.bool() {
                return Err(io::Error::other("a simulated fault"));
            }
            bytes[disk.rng.usize(..bytes.len())] ^= 1 << disk.rng.u8(..8);
        }
        Ok(())
    }
}

impl Drop for SimulatedFile {
    fn drop(&mut self) {
        let mut disk = self.disk.state();
        disk.files -= 1;
        disk.used -= self.bytes.get_mut().len();
    }
}
