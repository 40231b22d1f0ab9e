//! A server process with a port and a folder of its own, killed when it is dropped.
//!
//! Asking the kernel for a free port and handing it to a child is a race: any outgoing connection
//! may take it first. So ports come from below the ephemeral range, and each is claimed with a file
//! lock that other test processes, the Python ones included, respect.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::{env, fmt, io};

use tempfile::TempDir;

use crate::{Client, holds_soon, wait_until};

const PORTS: Range<u16> = 21000..23000;
const OUTPUT_FILE: &str = "output.log";

/// A child briefly inherits every open socket, so no thread may spawn while another probes a port.
static SPAWNING: Mutex<()> = Mutex::new(());

pub struct Server {
    program: PathBuf,
    child: Child,
    port: u16,
    dir: TempDir,
    _port_lock: File,
}

/// Why a server did not come up: what it printed, or why it could not be run.
#[derive(Debug)]
pub struct StartError(pub String);

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the server did not start: {}", self.0)
    }
}

impl From<io::Error> for StartError {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

impl Server {
    /// Runs `program` with `args`, a port and a folder, and waits until it has loaded its data.
    /// It gets `--save ""` unless `args` have a `--save`.
    pub fn start(program: &Path, args: &[impl AsRef<OsStr>]) -> Result<Self, StartError> {
        let dir = TempDir::with_prefix("slotwise-test-")?;
        let (port, _port_lock) = claim_port()?;
        let child = spawn(program, args, port, dir.path())?;
        let mut server = Self { program: program.into(), child, port, dir, _port_lock };
        server.wait_until_ready()?;
        Ok(server)
    }

    /// Kills the server if it still runs, and starts it again with the same port and folder.
    pub fn restart(&mut self, args: &[impl AsRef<OsStr>]) -> Result<(), StartError> {
        self.respawn(args)?;
        self.wait_until_ready()
    }

    /// As [`restart`](Self::restart), without waiting.
    pub fn respawn(&mut self, args: &[impl AsRef<OsStr>]) -> io::Result<()> {
        self.kill();
        self.child = spawn(&self.program, args, self.port, self.dir.path())?;
        Ok(())
    }

    pub fn wait_until_ready(&mut self) -> Result<(), StartError> {
        let mut is_ready = false;
        holds_soon(|| {
            is_ready = self.is_ready();
            is_ready || self.exit_status().is_some()
        });
        if is_ready { Ok(()) } else { Err(StartError(self.output())) }
    }

    fn is_ready(&self) -> bool {
        Client::connect(self.port).is_ok_and(|mut client| {
            client.write(b"*1\r\n$4\r\nPING\r\n").is_ok()
                && client.try_read().is_ok_and(|reply| !reply.to_string().contains("LOADING"))
        })
    }

    /// Ends the server as a crash would.
    pub fn kill(&mut self) {
        // Both fail only if the server is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Sends the signal with this name, such as `TERM`.
    #[track_caller]
    pub fn signal(&self, name: &str) {
        let _spawning = SPAWNING.lock().expect("spawning does not panic");
        let kill =
            Command::new("sh").args(["-c", &format!("kill -{name} {}", self.pid())]).status();
        assert!(kill.is_ok_and(|status| status.success()));
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port).expect("the server accepts connections")
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The server's working folder.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// What the server has written to its standard output and error.
    pub fn output(&self) -> String {
        let bytes = fs::read(self.dir().join(OUTPUT_FILE)).expect("the output file is readable");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// How the server ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the server is our child")
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until("the server exits", || self.exit_status().is_some());
        self.child.wait().expect("the server is our child")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("server output:\n{}", self.output());
        }
        self.kill();
    }
}

fn spawn(program: &Path, args: &[impl AsRef<OsStr>], port: u16, dir: &Path) -> io::Result<Child> {
    let output = File::create(dir.join(OUTPUT_FILE))?;
    let mut command = Command::new(program);
    command.args(args);
    if !args.iter().any(|arg| arg.as_ref() == "--save") {
        command.args(["--save", ""]);
    }
    let _spawning = SPAWNING.lock().expect("spawning does not panic");
    command
        .args(["--port", &port.to_string(), "--dir"])
        .arg(dir)
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output)
        .spawn()
}

/// A free port, which is this test's while it keeps the file.
pub fn claim_port() -> io::Result<(u16, File)> {
    let _spawning = SPAWNING.lock().expect("spawning does not panic");
    let locks = env::temp_dir().join("slotwise-test-ports");
    fs::create_dir_all(&locks)?;
    for port in PORTS {
        let lock = File::create(locks.join(port.to_string()))?;
        if lock.try_lock().is_ok() && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            return Ok((port, lock));
        }
    }
    Err(io::Error::other("every test port is taken"))
}
