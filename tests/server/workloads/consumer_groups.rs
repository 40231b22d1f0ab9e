//! A job queue on a stream delivers at least once, even if a consumer dies.

use std::sync::atomic::{AtomicBool, Ordering};

use slotwise_testing::{Client, Reply, cmd, wait_until};

use crate::helpers::concurrency::concurrently;
use crate::start;

const ENTRIES: usize = 1000;
const BATCH: usize = 50;
const DOOMED: usize = 0;
const FATAL_BATCH: usize = 3;

struct Job {
    id: String,
    number: usize,
}

fn jobs(entries: &Reply) -> Vec<Job> {
    let job = |entry: &Reply| Job {
        id: entry.items()[0].text().to_owned(),
        number: entry.items()[1].items()[1].text().parse().unwrap(),
    };
    entries.items().iter().map(job).collect()
}

fn next_batch(client: &mut Client, consumer: usize) -> Option<Vec<Job>> {
    let read =
        cmd!["XREADGROUP", "GROUP", "workers", consumer, "COUNT", BATCH, "STREAMS", "jobs", ">"];
    match client.call(read) {
        Reply::NilArray => None,
        streams => Some(jobs(&streams.items()[0].items()[1])),
    }
}

fn acknowledge(client: &mut Client, jobs: &[Job]) {
    let mut command = vec!["XACK", "jobs", "workers"];
    command.extend(jobs.iter().map(|job| job.id.as_str()));
    assert_eq!(client.call(&command).integer(), BATCH as i64);
}

/// Who holds pending entries, and how many, as XPENDING prints it.
fn pending(client: &mut Client) -> (i64, String) {
    let summary = client.call(&["XPENDING", "jobs", "workers"]);
    (summary.items()[0].integer(), summary.items()[3].to_string())
}

#[test]
fn a_dead_consumers_batch_is_claimed_and_handled_again() {
    let server = start(&[]);
    let mut client = server.client();
    for number in 0..ENTRIES {
        client.call(cmd!["XADD", "jobs", "*", "number", number]);
    }
    assert_eq!(client.call(&["XGROUP", "CREATE", "jobs", "workers", "0"]), Reply::ok());

    let died = AtomicBool::new(false);
    let mut handled = concurrently(&server, 3, |consumer, client| {
        let mut handled = Vec::new();
        while let Some(batch) = next_batch(client, consumer) {
            handled.extend(batch.iter().map(|job| job.number));
            if handled.len() == FATAL_BATCH * BATCH {
                if consumer == DOOMED {
                    died.store(true, Ordering::Relaxed);
                    break;
                }
                // Or the survivors might leave the doomed one no third batch.
                wait_until("a consumer dies", || died.load(Ordering::Relaxed));
            }
            acknowledge(client, &batch);
        }
        handled
    });
    assert_eq!(pending(&mut client), (50, r#"[["0", "50"]]"#.into()));

    let stranded = client.call(cmd!["XPENDING", "jobs", "workers", "-", "+", ENTRIES, DOOMED]);
    let mut claim = vec!["XCLAIM", "jobs", "workers", "1", "0"];
    claim.extend(stranded.items().iter().map(|entry| entry.items()[0].text()));
    let claimed = jobs(&client.call(&claim));
    assert_eq!(pending(&mut client), (50, r#"[["1", "50"]]"#.into()));

    let handled_again: Vec<_> = claimed.iter().map(|job| job.number).collect();
    assert_eq!(handled_again, handled[DOOMED][2 * BATCH..]);
    handled.push(handled_again);
    acknowledge(&mut client, &claimed);
    assert_eq!(pending(&mut client), (0, "nil-array".into()));

    let mut times_handled = [0; ENTRIES];
    for number in handled.concat() {
        times_handled[number] += 1;
    }
    let entries_handled = |times| times_handled.iter().filter(|&&n| n == times).count();
    assert_eq!((entries_handled(1), entries_handled(2)), (950, 50));
}
