//! Passwords among the arguments of a command stay out of logs.

use slotwise_engine::{CommandTable, FAMILIES};

#[test]
fn every_secret_is_replaced_and_nothing_else() {
    let table = CommandTable::new(FAMILIES.iter().chain(crate::FAMILIES).copied());
    for line in [
        "GET auth",
        "AUTH secret",
        "AUTH secret secret",
        "HELLO 3 auth secret secret SETNAME name",
        "HELLO AUTH secret secret",
        "CONFIG SET port 1 RequirePass secret masterauth secret save 1",
        "MIGRATE host 1 auth 0 5 AUTH secret COPY",
        "MIGRATE host 1 key 0 5 AUTH2 secret secret COPY",
    ] {
        let args: Vec<_> = line.split(' ').map(str::as_bytes).collect();
        let command = table.resolve(&args).ok().unwrap();
        let shown = command.redacted(&args).collect::<Vec<_>>().join(&b' ');
        assert_eq!(shown, line.replace("secret", "(redacted)").as_bytes());
    }
}
