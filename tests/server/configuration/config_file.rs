//! The configuration file: its syntax, its errors, and CONFIG REWRITE.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::process::{Command, Stdio};

use slotwise_testing::{PATIENCE, Reply, Server, wait_until};
use tempfile::TempDir;

use crate::clients::transports::ask;
use crate::{binary, start};

/// A folder of files, in whose texts `$DIR` stands for the folder.
struct Files(TempDir);

impl Files {
    fn new(files: &[(&str, &str)]) -> Self {
        let this = Self(TempDir::new().unwrap());
        for (name, text) in files {
            fs::write(this.path(name), text.replace("$DIR/", &this.path(""))).unwrap();
        }
        this
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn start(&self) -> Server {
        Server::start(binary(), &[self.path("main.conf")]).unwrap()
    }

    /// A server that takes nothing from the command line but the file, and listens on `s.sock`.
    fn start_bare(&self) -> Bare {
        let mut command = Command::new(binary());
        command.arg("main.conf").current_dir(&self.0).stdout(Stdio::null());
        Bare::new(command.spawn().unwrap(), &self.path("s.sock"))
    }
}

struct Bare(std::process::Child, Option<UnixStream>);

impl Bare {
    fn new(child: std::process::Child, socket: &str) -> Self {
        let mut this = Self(child, None);
        wait_until("the server listens", || {
            this.1 = UnixStream::connect(socket).ok();
            this.1.is_some()
        });
        this
    }

    fn call(&mut self, command: &[&str]) -> Reply {
        ask(self.1.as_mut().unwrap(), command).unwrap()
    }
}

impl Drop for Bare {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn value(server: &Server, name: &str) -> String {
    server.client().call(&["CONFIG", "GET", name]).items()[1].text().to_owned()
}

#[test]
fn includes_apply_in_place_and_in_the_order_of_their_names() {
    let files = Files::new(&[
        (
            "main.conf",
            "databases 2\nhz 1\nINCLUDE $DIR/*.part\ninclude $DIR/none*\nloglevel warning\n",
        ),
        ("b.part", "databases 4\nloglevel debug\ndir $DIR/\ninclude 'in ner'"),
        ("a.part", "databases 3\nlua-time-limit 7"),
        (".hidden.part", "nonsense"),
        (
            "in ner",
            "hz 9\nmasteruser \"a\\x41 \\\"b\"\nreplicaof NO ONE\nlua-replicate-commands yes",
        ),
    ]);
    let server = files.start();
    let values = ["databases", "loglevel", "busy-reply-threshold", "hz", "masteruser"]
        .map(|name| value(&server, name));
    assert_eq!(values, ["4", "warning", "7", "9", "aA \"b"]);
}

#[test]
fn an_error_says_where_and_why_but_keeps_secrets() {
    for (line, reason) in [
        ("apendonly yes", "\"apendonly\": unknown directive; did you mean \"appendonly\"?"),
        ("masterauht hunter2", "did you mean \"masterauth\"?"),
        ("masterauth=hunter2", "\"masterauth\": expected a directive's name, then a space"),
        ("masterauth hunter2 hunter2", "takes one value, but has 2"),
        ("masterauth \"hunter2", "unbalanced quotes"),
        ("bind-source-addr hunter2", "choosing a source address is not supported"),
        ("rename-command CONFIG hunter2 x", "\"rename-command\": takes a command, and"),
        ("logfile", "a value is missing"),
        ("# old\rport 1", "not with CR alone"),
        ("hz fast", "\"hz\": argument couldn't be parsed"),
        ("replicaof localhost", "a host and a port"),
        ("replicaof localhost hunter2", "Invalid master port"),
        ("cluster-announce-hostname a,hunter2", "Hostnames may only contain"),
        ("loadmodule", "takes a path"),
        ("include $DIR/missing", "cannot read"),
        ("include $DIR/main.conf", "nested more than 16 deep"),
    ] {
        let files =
            Files::new(&[("main.conf", "include $DIR/inner"), ("inner", &format!("\n{line}\n"))]);
        let refusal = Server::start(binary(), &[files.path("main.conf")]).err().unwrap().0;
        let place = format!("main.conf: line 1: {}: line 2: ", files.path("inner"));
        assert!(
            refusal.contains(&place) && refusal.contains(reason) && !refusal.contains("hunter2"),
            "{refusal}"
        );
    }
}

#[test]
fn ignored_directives_are_noticed_in_the_log() {
    let server = start(&["--io-threads", "4", "--ignore-warnings", "--hunter2"]);
    assert_eq!(value(&server, "ignore-warnings"), "--hunter2");
    assert_eq!(
        server.client().call(&["CONFIG", "SET", "lazyfree-lazy-expire", "YES"]),
        Reply::ok()
    );
    assert_eq!(value(&server, "lazyfree-lazy-expire"), "yes");
    let log = server.output();
    assert!(
        log.contains("ignore-warnings io-threads")
            && log.contains("lazyfree-lazy-expire")
            && !log.contains("hunter2"),
        "{log}"
    );
}

#[test]
fn protected_settings_stay_as_they_are() {
    let (closed, open) = (start(&[]), start(&["--enable-protected-configs", "yes"]));
    let set =
        |server: &Server, name| server.client().call(&["CONFIG", "SET", name, "x"]).to_string();
    assert!(set(&closed, "dir").contains("can't set protected config"));
    assert!(set(&closed, "dbfilename").contains("can't set protected config"));
    assert!(set(&open, "dir").contains("No such file or directory"));
    assert!(set(&open, "dbfilename").contains("OK"));
    assert!(set(&start(&["--enable-protected-configs", "local"]), "dbfilename").contains("OK"));
}

#[test]
fn rewriting_touches_only_what_has_changed() {
    let before = "# Mine\nport 0\nunixsocket s.sock\nproto-max-bulk-len 2MB\nlua-time-limit 1\n\n# Why\nLUA-TIME-LIMIT 2\nmaxclients 9\n";
    let files = Files::new(&[("real.conf", before)]);
    symlink("real.conf", files.path("main.conf")).unwrap();
    fs::set_permissions(files.path("real.conf"), fs::Permissions::from_mode(0o640)).unwrap();
    let mut server = files.start_bare();
    assert_eq!(server.call(&["CONFIG", "REWRITE"]), Reply::ok());
    assert_eq!(files.read("real.conf"), before);

    server.call(&["CONFIG", "SET", "busy-reply-threshold", "3", "notify-keyspace-events", "KAnoc"]);
    let after = before
        .replace("lua-time-limit 1\n", "")
        .replace("LUA-TIME-LIMIT 2", "busy-reply-threshold 3")
        + "# Generated by CONFIG REWRITE\nnotify-keyspace-events AnocK\n";
    for _ in 0..2 {
        assert_eq!(server.call(&["CONFIG", "REWRITE"]), Reply::ok());
        assert_eq!(files.read("real.conf"), after);
    }
    assert_eq!(fs::metadata(files.path("real.conf")).unwrap().permissions().mode() & 0o777, 0o640);

    fs::write(files.path("real.conf"), "half edited").unwrap();
    assert!(server.call(&["CONFIG", "REWRITE"]).to_string().contains("line 1"));
    assert_eq!(files.read("real.conf"), "half edited");
    let refusal = start(&[]).client().call(&["CONFIG", "REWRITE"]).to_string();
    assert!(refusal.contains("ERR The server is running without a config file"));
}

#[test]
fn every_value_survives_a_rewrite_and_a_restart() {
    let files = Files::new(&[
        ("main.conf", "port 0\nunixsocket s.sock\nhz 5\nsave 1000 1\ninclude inner\n"),
        ("inner", "hz 6\nsave 2000 2\nloglevel warning\n"),
    ]);
    let mut server = files.start_bare();
    let listing = server.call(&["CONFIG", "GET", "*"]);
    // Each setting gets the first of these that it takes, but for those that would cut this
    // client off or open ports.
    for [name, _] in listing.items().as_chunks().0 {
        if !["requirepass", "maxmemory", "bind", "port", "tls-port"].contains(&name.text()) {
            let values = [
                "a \"b\" 'c'\\\n#é",
                "70 7",
                "pubsub 1 2 3",
                "nosave now",
                "2097152",
                "512",
                "7",
                "yes",
                "notice",
            ];
            _ = values
                .iter()
                .any(|value| server.call(&["CONFIG", "SET", name.text(), value]) == Reply::ok());
        }
    }
    let changed = server.call(&["CONFIG", "GET", "*"]);
    let differing = changed.items().iter().zip(listing.items()).filter(|(new, old)| new != old);
    assert!(differing.count() > 100);
    assert_eq!(server.call(&["CONFIG", "REWRITE"]), Reply::ok());
    drop(server);
    assert_eq!(files.start_bare().call(&["CONFIG", "GET", "*"]), changed);
}

#[test]
fn a_supervised_server_reads_standard_input_stays_in_front_and_reports() {
    let files = Files::new(&[]);
    let systemd = UnixDatagram::bind(files.path("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut child = Command::new(binary())
        .args(["-", "--hz", "2", "--supervised", "auto"])
        .env("NOTIFY_SOCKET", files.path("notify"))
        .current_dir(&files.0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let text = b"port 0\nunixsocket s.sock\nhz 1\ndaemonize yes\npidfile pid\n";
    child.stdin.take().unwrap().write_all(text).unwrap();
    let mut server = Bare::new(child, &files.path("s.sock"));
    let news = || {
        let mut buffer = [0; 64];
        let len = systemd.recv(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..len]).trim().to_owned()
    };
    assert_eq!(news(), "READY=1");
    assert_eq!(files.read("pid"), format!("{}\n", server.0.id()));
    assert_eq!(server.call(&["CONFIG", "GET", "hz"]).items()[1].text(), "2");
    server.1.as_mut().unwrap().write_all(b"SHUTDOWN NOSAVE\r\n").unwrap();
    assert_eq!(news(), "STOPPING=1");
    assert!(server.0.wait().unwrap().success());
    assert!(!fs::exists(files.path("pid")).unwrap());
}

#[test]
fn a_daemon_that_cannot_start_fails_its_starter() {
    let output =
        Command::new(binary()).args(["--daemonize", "yes", "--port", "0"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("nothing to listen on"));
}
