use std::cell::RefCell;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::pin::pin;
use std::thread;
use std::time::Instant;

use crossbeam_channel::bounded;
use rustix::net::{SendFlags, send};
use tokio::sync::mpsc::unbounded_channel;

use super::*;

/// Runs `main` on an executor of its own. A lost wake-up fails the test instead of hanging it.
fn run<T: Send + 'static>(main: impl AsyncFnOnce() -> T + Send + 'static) -> T {
    let (report, outcome) = bounded(1);
    thread::spawn(move || Epoll::new().unwrap().run(async move { _ = report.send(main().await) }));
    outcome.recv_timeout(Duration::from_secs(60)).unwrap()
}

fn connected() -> (Socket, UnixStream) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.set_nonblocking(true).unwrap();
    (Epoll::adopt(ours.into()).unwrap(), theirs)
}

async fn read(socket: &Socket) -> Vec<u8> {
    let mut buffer = [0; 64];
    let len = poll_fn(|cx| socket.poll_read(cx, &mut buffer)).await.unwrap();
    buffer[..len].to_vec()
}

#[test]
fn two_threads_never_miss_each_others_wake_ups() {
    const TURNS: u32 = 20_000;
    let ((serve, mut served), (answer, mut answered)) = (unbounded_channel(), unbounded_channel());
    thread::spawn(|| {
        run(async move || {
            while let Some(count) = served.recv().await {
                answer.send(count + 1).unwrap();
            }
        });
    });
    let count = run(async move || {
        let mut count = 0;
        for _ in 0..TURNS {
            serve.send(count).unwrap();
            count = answered.recv().await.unwrap();
        }
        count
    });
    assert_eq!(count, TURNS);
}

#[test]
fn timers_fire_in_order_and_never_early_whichever_are_dropped() {
    let fired = run(async || {
        let (started, fired) = (Instant::now(), Rc::new(RefCell::new(Vec::new())));
        let _never = Epoll::sleep(Duration::MAX);
        let dropped = Epoll::sleep(Duration::from_millis(1));
        let mut sleeps = [0, 2, 5].map(|ms| (ms, Epoll::sleep(Duration::from_millis(ms))));
        drop(dropped);
        sleeps.reverse();
        for (ms, sleep) in sleeps {
            let fired = Rc::clone(&fired);
            Epoll::spawn(async move {
                sleep.await;
                fired.borrow_mut().push((ms, started.elapsed() >= Duration::from_millis(ms)));
            });
        }
        while fired.borrow().len() < 3 {
            Epoll::sleep(Duration::from_millis(10)).await;
        }
        fired.take()
    });
    assert_eq!(fired, [(0, true), (2, true), (5, true)]);
}

#[test]
fn an_end_of_input_that_came_with_the_last_bytes_is_seen() {
    let reads = run(async || {
        let (socket, mut peer) = connected();
        peer.write_all(b"last").unwrap();
        peer.shutdown(Shutdown::Write).unwrap();
        [read(&socket).await, read(&socket).await]
    });
    assert_eq!(reads, [&b"last"[..], b""]);
}

#[test]
fn what_follows_urgent_data_is_read() {
    let reads = run(async || {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut peer = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        peer.set_nodelay(true).unwrap();
        send(&peer, b"before!", SendFlags::OOB).unwrap();
        peer.write_all(b"after").unwrap();
        let (ours, _) = listener.accept().unwrap();
        ours.set_nonblocking(true).unwrap();
        let socket = Epoll::adopt(ours.into()).unwrap();
        [read(&socket).await, read(&socket).await]
    });
    assert_eq!(reads, [&b"before"[..], b"after"]);
}

#[test]
fn a_write_goes_on_when_the_socket_has_room_again() {
    let sent: Vec<u8> = (0..4_000_000_u32).map(|n| (n % 251) as u8).collect();
    let bytes = sent.clone();
    let reader = run(async move || {
        let (socket, mut peer) = connected();
        let reader = thread::spawn(move || {
            let mut received = Vec::new();
            peer.read_to_end(&mut received).map(|_| received)
        });
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            rest = &rest[poll_fn(|cx| socket.poll_write(cx, rest)).await.unwrap()..];
        }
        reader
    });
    assert!(reader.join().unwrap().unwrap() == sent);
}

#[test]
fn a_task_that_is_always_ready_leaves_sockets_and_timers_their_turn() {
    let received = run(async || {
        Epoll::spawn(poll_fn(|cx| {
            cx.waker().wake_by_ref();
            Poll::Pending
        }));
        let (socket, mut peer) = connected();
        Epoll::sleep(Duration::from_millis(1)).await;
        peer.write_all(b"heard").unwrap();
        read(&socket).await
    });
    assert_eq!(received, b"heard");
}

#[test]
fn a_task_that_yields_comes_back_after_those_of_ready_sockets() {
    let received = run(async || {
        let ((socket, mut peer), received) = (connected(), Rc::new(RefCell::new(Vec::new())));
        let inbox = Rc::clone(&received);
        Epoll::spawn(async move { _ = inbox.replace(read(&socket).await) });
        Epoll::yield_to_sockets().await;
        peer.write_all(b"first").unwrap();
        Epoll::yield_to_sockets().await;
        received.take()
    });
    assert_eq!(received, b"first");
}

#[test]
fn waking_a_task_that_has_ended_harms_no_other() {
    let is_waiting = run(async || {
        let (leave, mut left) = unbounded_channel();
        Epoll::spawn(poll_fn(move |cx| {
            cx.waker().wake_by_ref();
            leave.send(cx.waker().clone()).unwrap();
            Poll::Ready(())
        }));
        let stale = left.recv().await.unwrap();
        stale.wake_by_ref();
        let (_keep, mut never) = unbounded_channel::<()>();
        let (report, mut ended) = unbounded_channel();
        Epoll::spawn(async move { _ = report.send(never.recv().await) });
        thread::spawn(|| stale.wake()).join().unwrap();
        Epoll::yield_to_sockets().await;
        Epoll::yield_to_sockets().await;
        poll_fn(|cx| Poll::Ready(pin!(ended.recv()).poll(cx).is_pending())).await
    });
    assert!(is_waiting);
}
