//! The parts of access control that involve files, the environment, addresses or a restart.

use std::fs;
use std::path::{Path, PathBuf};

use slotwise_testing::{Client, Reply, Server, wait_until};
use tempfile::TempDir;

use crate::helpers::files::assert_error;
use crate::{KEYS, binary, start};

/// A file that lasts as long as the folder.
fn file_with(text: &str) -> (TempDir, String) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("file");
    fs::write(&path, text).unwrap();
    (folder, path.display().to_string())
}

#[track_caller]
fn log_in(server: &Server, user: &str, password: &str) -> Client {
    let mut client = server.client();
    assert_eq!(client.call(&["AUTH", user, password]), Reply::ok());
    client
}

#[track_caller]
fn start_error(args: &[&str]) -> String {
    Server::start(binary(), args).err().expect("it is refused").0
}

fn start_with_variable(password: &str, args: &[&str]) -> Result<Server, String> {
    let variable = format!("SLOTWISE_REQUIREPASS={password}");
    let args = [&[&variable, binary().to_str().unwrap()], args].concat();
    Server::start(Path::new("env"), &args).map_err(|error| error.0)
}

#[test]
fn a_password_from_a_file_or_the_environment_is_never_shown() {
    let (_folder, path) = file_with("\u{feff}from file\r\n");
    let args = ["--requirepass-file", &path];
    for (server, password, other) in [
        (start(&args), "from file", ""),
        (start_with_variable("from variable", &args).unwrap(), "from variable", "from file"),
    ] {
        assert_error(server.client().call(&["GET", "a"]), "NOAUTH");
        assert_error(server.client().call(&["AUTH", other]), "WRONGPASS");
        let settings = log_in(&server, "default", password).call(&["CONFIG", "GET", "*"]);
        assert!(!settings.to_string().contains(password));
        assert!(!server.output().contains(password));
    }
}

#[test]
fn a_replica_logs_in_with_a_password_from_a_file_until_another_is_set() {
    let primary = start(&["--requirepass", "from file", "--repl-diskless-sync-delay", "0"]);
    let ((_folder, path), port) = (file_with("from file\r\n"), primary.port().to_string());
    let replica = start(&["--masterauth-file", &path, "--replicaof", "127.0.0.1", &port]);
    let mut client = replica.client();
    let syncs =
        |admin: &mut Client| ["sync_full", "sync_partial_ok"].map(|it| admin.info(it).unwrap());
    wait_until("it has logged in", || client.info("master_link_status").unwrap() == "up");
    assert!(!client.call(&["CONFIG", "GET", "*"]).to_string().contains("from file"));

    let mut admin = log_in(&primary, "default", "from file");
    admin.call(&["CONFIG", "SET", "requirepass", "other"]);
    client.call(&["CONFIG", "SET", "masterauth", "other"]);
    admin.call(&["CLIENT", "KILL", "TYPE", "replica"]);
    wait_until("it has logged in again", || syncs(&mut admin) != ["1", "0"]);
}

#[test]
fn a_password_that_failed_to_arrive_stops_the_start() {
    assert!(start_with_variable("", &[]).err().unwrap().contains("is empty"));
    for (text, reason) in [("\n", "is empty"), ("a\nb\n", "more than one line")] {
        let (_folder, path) = file_with(text);
        assert!(start_error(&["--requirepass-file", &path]).contains(reason));
    }
    assert!(start_error(&["--requirepass-file", "absent"]).contains("cannot read"));
    assert!(start_error(&["--aclfile", "absent"]).contains("cannot read"));
}

#[test]
fn the_configuration_declares_users() {
    let (_folder, path) =
        file_with("user default off\nUSER app on \">two words\" +acl +config +get ~a (+set ~b)\n");
    let mut server = Server::start(binary(), &[&path]).unwrap();
    assert_error(server.client().call(&["GET", "a"]), "NOAUTH");
    let mut client = log_in(&server, "app", "two words");
    assert_eq!(client.call(&["SET", "b", "1"]), Reply::ok());
    assert_error(client.call(&["SET", "a", "1"]), "NOPERM");
    assert_eq!(client.call(&["ACL", "SETUSER", "new", "on", ">x", "+get"]), Reply::ok());
    assert_eq!(client.call(&["CONFIG", "REWRITE"]), Reply::ok());
    let users = client.call(&["ACL", "LIST"]);
    server.restart(&[&path]).unwrap();
    assert_eq!(log_in(&server, "app", "two words").call(&["ACL", "LIST"]), users);
    assert!(start_error(&[&path, "--aclfile", &path]).contains("not in both"));
}

#[test]
fn errors_in_declarations_quote_no_password() {
    for (line, reason) in [
        ("user u on >half hunter2", "Syntax error, in word 3"),
        ("user u <hunter2", "does not exist"),
        ("user u (>hunter2", "Unmatched parenthesis"),
        ("user u >hunter2 +gett", "'+gett': Unknown command"),
        ("user u >hunter2\nuser u", "Duplicate user 'u'"),
    ] {
        let (_folder, path) = file_with(line);
        for error in [start_error(&[&path]), start_error(&["--aclfile", &path])] {
            assert!(error.contains(reason) && !error.contains("hunter2"), "{error}");
        }
    }
}

#[test]
fn a_comment_cannot_swallow_the_acl_file() {
    let (_folder, path) = file_with("# Users\ruser default off\r");
    assert!(start_error(&["--aclfile", &path]).contains("CR alone"));
}

/// Redis 8.8.0 lets these commands run, so no transcript can show this.
#[test]
fn exec_checks_keys_again() {
    let server = start(&[]);
    let mut admin = server.client();
    admin.call(&["ACL", "SETUSER", "u", "on", "nopass", "+@all", "~a", "~b"]);
    let mut client = log_in(&server, "u", "");
    client.pipeline(&[&["MULTI"][..], &["MSET", "a", "1", "b", "1"]]);
    admin.call(&["ACL", "SETUSER", "u", "resetkeys", "~a"]);
    let refusal = "NOPERM ACLs rules changed";
    assert_error(client.call(&["EXEC"]).items()[0].clone(), refusal);

    admin.pipeline(&[&["MULTI"][..], &["AUTH", "u", ""], &["SET", "b", "1"]]);
    assert_error(admin.call(&["EXEC"]).items()[1].clone(), refusal);
    assert_eq!(server.client().call(&["DBSIZE"]).integer(), 0);
}

#[test]
fn the_acl_file_is_loaded_whole_or_not_at_all() {
    let (_folder, path) =
        file_with("\u{feff}# Users\r\n\r\n  USER kept  ON\t>a +@all ~* \r\nuser gone on >b +@all");
    let server = start(&["--aclfile", &path, "--requirepass", "admin"]);
    let mut admin = log_in(&server, "default", "admin");
    let (mut kept, mut gone) = (log_in(&server, "kept", "a"), log_in(&server, "gone", "b"));
    let before = admin.call(&["ACL", "LIST"]);

    fs::write(&path, "user new on\nnonsense\n").unwrap();
    assert_error(admin.call(&["ACL", "LOAD"]), &format!("ERR {path}:2 should start with user"));
    assert_eq!(admin.call(&["ACL", "LIST"]), before);

    fs::write(&path, "user kept on >a +ping\n").unwrap();
    assert_eq!(admin.call(&["ACL", "LOAD"]), Reply::ok());
    assert_error(kept.call(&["GET", "a"]), "NOPERM");
    assert!(gone.is_closed());
    assert_error(server.client().call(&["PING"]), "NOAUTH");
}

#[test]
fn saved_users_come_back_after_a_restart() {
    let (folder, path) = file_with("");
    let args = ["--aclfile", &path];
    let mut server = start(&args);
    let mut client = server.client();
    let rules = ["ACL", "SETUSER", "u", "on", ">hunter2", "%R~a\"", "&c", "+select|1", "(+get ~b)"];
    client.pipeline(&[&rules, &["ACL", "SETUSER", ""]]);
    assert_eq!(client.call(&["ACL", "SAVE"]), Reply::ok());
    let saved = client.call(&["ACL", "LIST"]);
    assert_eq!(saved.items().len(), 3);

    // Neither of these could be read back.
    assert_error(client.call(&["ACL", "SETUSER", "u", "+get|a\nuser"]), "ERR Error in ACL");
    assert_eq!(client.call(&["ACL", "SETUSER", "u", "(~a) +get)"]), Reply::ok());
    assert_error(client.call(&["ACL", "SAVE"]), "ERR There was an error");

    server.restart(&args).unwrap();
    assert_eq!(server.client().call(&["ACL", "LIST"]), saved);
    assert!(!fs::read_to_string(&path).unwrap().contains("hunter2"));
    let files = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(files.collect::<Vec<_>>(), [PathBuf::from(path)]);
}

#[test]
fn the_log_is_replayed_whatever_the_users_may_do() {
    let mut server = start(&["--appendonly", "yes"]);
    server.client().pipeline(&[
        &["MULTI"][..],
        &["SET", "a", "1"],
        &["RENAME", "a", "b"],
        &["EXEC"],
    ]);
    let (_folder, path) = file_with("user default off\nuser reader on >x +get ~b\n");
    server.restart(&["--appendonly", "yes", "--aclfile", &path]).unwrap();
    let mut client = log_in(&server, "reader", "x");
    slotwise_testing::wait_until("the key is back", || {
        client.call(&["GET", "b"]) == Reply::bulk("1")
    });
}

#[test]
fn a_change_holds_on_every_thread_once_it_is_answered() {
    let server = start(&[]);
    let mut admin = server.client();
    admin.call(&["ACL", "SETUSER", "u", "on", "nopass", "~*"]);
    let mut clients = KEYS.map(|key| (key, log_in(&server, "u", "")));
    for _ in 0..10 {
        for (rule, password, is_open) in [("+set", "", true), ("-set", "secret", false)] {
            admin.call(&["CONFIG", "SET", "requirepass", password]);
            for _ in 0..4 {
                assert_eq!(server.client().call(&["SET", "a", "1"]) == Reply::ok(), is_open);
            }
            admin.call(&["ACL", "SETUSER", "u", rule]);
            for (key, client) in &mut clients {
                assert_eq!(client.call(&["SET", key, "1"]) == Reply::ok(), is_open);
            }
        }
    }
}

#[test]
fn a_client_without_a_password_cannot_pile_up_replies() {
    let server = start(&["--requirepass", "secret"]);
    let mut client = server.client();
    let requests = b"HELLO\r\n".repeat(1000);
    assert!((0..10_000).any(|_| client.write(&requests).is_err()));
    log_in(&server, "default", "secret");
}

#[test]
fn an_outside_password_holds_over_a_declared_default_user() {
    let (_folder, path) = file_with("user default on nopass ~* &* +@all\n");
    for args in [&[&*path][..], &["--aclfile", &path]] {
        let server = start_with_variable("secret", args).unwrap();
        log_in(&server, "default", "secret").call(&["ACL", "LOAD"]);
        assert_error(server.client().call(&["GET", "a"]), "NOAUTH");
    }
}

#[test]
fn unblocking_a_client_does_not_lend_its_identity() {
    let server = start(&[]);
    let mut waiter = server.client();
    waiter.call(&["ACL", "SETUSER", "low", "on", ">pw", "~low:*", "+@all"]);
    let id = waiter.call(&["CLIENT", "ID"]).integer().to_string();
    waiter.send(&["WAIT", "1", "0"]);
    server.client().wait_for_blocked(1);

    let mut low = log_in(&server, "low", "pw");
    let unblock: &[&str] = &["CLIENT", "UNBLOCK", &id];
    let replies = low.pipeline(&[&["MULTI"], &["CLIENT", "ID"], unblock, &["EXEC"]]);
    assert_eq!(replies[3].items()[1].integer(), 1);
    assert_eq!(waiter.read().integer(), 0);
    assert_error(low.call(&["GET", "secret"]), "NOPERM");
    assert_eq!(low.call(&["CLIENT", "ID"]), replies[3].items()[0]);
}

#[test]
fn a_password_that_is_not_utf8_is_taken_byte_for_byte() {
    let server = start(&[]);
    let command: [&[u8]; 4] = [b"CONFIG", b"SET", b"requirepass", b"\xff\xfe"];
    assert_eq!(server.client().call(&command), Reply::ok());
    let log_in = |password: &[u8]| server.client().call(&[b"AUTH", password]);
    assert_error(log_in(b"\xfe\xff"), "WRONGPASS");
    assert_eq!(log_in(b"\xff\xfe"), Reply::ok());
}

#[test]
fn a_password_in_a_quoted_command_stays_out_of_the_slow_log() {
    let server = start(&["--slowlog-log-slower-than", "0"]);
    let mut client = server.client();
    client.call(&["ACL", "DRYRUN", "default", "AUTH", "hunter2"]);
    client
        .call(&["COMMAND", "GETKEYS", "MIGRATE", "host", "1", "key", "0", "1", "AUTH", "hunter2"]);
    let log = client.call(&["SLOWLOG", "GET"]).to_string();
    assert!(log.contains("DRYRUN") && log.contains("GETKEYS") && !log.contains("hunter2"), "{log}");
}
