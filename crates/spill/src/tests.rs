use std::sync::{Arc, mpsc};

use fastrand::Rng;

use crate::testing::SimulatedDisk;
use crate::{Content, Disk, Folder, Limits, Page, Pins, Store};

const PAGE_SIZE: usize = 1000;

impl Content for Vec<u8> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }

    fn decode(bytes: &[u8]) -> Self {
        bytes.into()
    }
}

type Pages = Vec<(Arc<Page<Vec<u8>>>, Vec<u8>)>;

fn store(seed: u64, memory: usize, disk: u64) -> (Arc<Store<Vec<u8>>>, SimulatedDisk) {
    let (store, simulated) = (Store::new(drop), SimulatedDisk::new(seed));
    store.attach(Arc::new(simulated.clone()));
    store.set_limits(Limits { memory, disk });
    (store, simulated)
}

/// Pages that do not compress.
fn add(store: &Arc<Store<Vec<u8>>>, rng: &mut Rng, count: usize) -> Pages {
    let contents = (0..count).map(|_| Vec::from_iter((0..PAGE_SIZE).map(|_| rng.u8(..))));
    contents.map(|bytes| (Page::new(store, bytes.clone(), PAGE_SIZE), bytes)).collect()
}

fn assert_readable(pages: &Pages) {
    pages.iter().for_each(|(page, bytes)| assert_eq!(Pins::new().get(page), Some(bytes)));
}

#[test]
fn a_failing_disk_loses_no_page_and_gives_no_wrong_one() {
    for seed in 0..10 {
        let (rng, mut pages, mut errors) = (&mut Rng::with_seed(seed), Pages::new(), 0);
        let (store, disk) = store(seed, 20 * PAGE_SIZE, [0, 100_000][seed as usize % 2]);
        (disk.state().write_failures, disk.state().read_failures) = (0.2, 0.2);
        for _ in 0..400 {
            pages.extend(add(&store, rng, 1));
            let (page, bytes) = &pages[rng.usize(..pages.len())];
            let pins = Pins::new();
            let content = pins.get(page);
            assert_eq!(content, pins.check().is_ok().then_some(bytes), "seed {seed}");
            errors += u64::from(content.is_none());
            pages.retain(|_| rng.u8(..100) > 0);
            store.work();
        }
        let stats = store.stats();
        assert!(errors > 0 && stats.read_errors >= errors && stats.write_errors > 0);
        assert_eq!(stats.memory + stats.cold, pages.len() * PAGE_SIZE);

        (disk.state().write_failures, disk.state().read_failures) = (0.0, 0.0);
        assert_readable(&pages);
        drop(pages);
        store.work();
        let stats = store.stats();
        assert_eq!((stats.memory, stats.cold, stats.disk, disk.state().files), (0, 0, 0, 0));
    }
}

#[test]
fn past_the_disk_limit_pages_stay_in_memory_until_scattered_deletions_make_room() {
    let (rng, (store, disk)) = (&mut Rng::with_seed(0), store(0, 10 * PAGE_SIZE, 200_000));
    let mut pages = add(&store, rng, 300);
    store.work();
    assert!(store.stats().is_stuck && store.stats().memory > 100 * PAGE_SIZE);
    assert!((180_000..=200_000).contains(&disk.state().used));

    // No file loses all its pages.
    pages = pages.into_iter().step_by(3).collect();
    store.work();
    assert!(!store.stats().is_stuck && store.stats().memory <= 10 * PAGE_SIZE);
    assert!(disk.state().used <= 140_000);
    assert_readable(&pages);
}

#[test]
fn fetched_pages_stay_in_memory_whatever_the_limit() {
    let (store, _) = store(0, 1, 0);
    let pages = add(&store, &mut Rng::with_seed(0), 5);
    store.work();
    let (trial, (sender, fetched)) = (Pins::without_waiting(), mpsc::channel());
    assert!(pages.iter().all(|(page, _)| trial.get(page).is_none()) && trial.lacks_pages());
    store.fetch(trial.into_fetch(), move |fetch| sender.send(fetch).unwrap());
    store.work();
    let _fetch = fetched.try_recv().unwrap();
    assert_readable(&pages);
    assert_eq!(
        (store.stats().reads, store.stats().reads_in_place, store.stats().memory),
        (5, 0, 0)
    );
}

#[test]
fn a_writer_waits_until_eviction_has_caught_up_or_cannot() {
    for write_failures in [0.0, 1.0] {
        let (store, disk) = store(0, 1, 0);
        disk.state().write_failures = write_failures;
        let _pages = add(&store, &mut Rng::with_seed(0), 1100);
        assert!(store.is_behind());
        let (sender, released) = mpsc::channel();
        store.fetch(Pins::new().into_fetch(), move |_| sender.send(()).unwrap());
        assert!(released.try_recv().is_err());
        store.work();
        assert!(released.try_recv().is_ok() && !store.is_behind());
    }
}

#[test]
fn a_page_that_a_reader_is_near_goes_last() {
    let (store, _) = store(0, 16 * PAGE_SIZE, 0);
    let pages = add(&store, &mut Rng::with_seed(0), 20);
    pages[0].0.expect();
    store.work();
    assert!(pages[0].0.in_memory().is_some() && pages[1].0.in_memory().is_none());
    pages[1].0.expect();
    store.work();
    assert!(pages[1].0.in_memory().is_some());
}

#[test]
fn only_folders_of_servers_that_have_gone_are_left_over() {
    let parent = tempfile::tempdir().unwrap();
    let count = || std::fs::read_dir(parent.path()).unwrap().count();
    let [running, gone] = [(); 2].map(|()| Folder::under(parent.path()));
    let file = running.create().unwrap();
    std::mem::forget(gone.create().unwrap());
    drop(gone);
    std::fs::create_dir(parent.path().join("stream-spill-notes")).unwrap();

    Folder::remove_leftovers(parent.path()).unwrap();
    assert_eq!(count(), 2);
    file.write_at(0, b"still there").unwrap();
    running.remove();
    assert_eq!(count(), 1);
}
