//! A workload's clients in a process of their own. Ten thousand connections to each of four servers
//! are more files than many systems let one process open.
//!
//! The child is `drive --piped`. It prints its window, and then `done` for each line of its input,
//! which has a number of operations and a seed.

use std::io::{self, BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::load::Traffic;

pub(crate) struct ChildLoad {
    process: Child,
    output: BufReader<ChildStdout>,
    window: u64,
}

impl ChildLoad {
    pub(crate) fn start(workload: &str, address: SocketAddr) -> Result<Self> {
        let mut process = Command::new(std::env::current_exe()?)
            .args(["drive", workload, "--piped", "--no-preload"])
            .args(["--port", &address.port().to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(process.stdout.take().expect("the output is piped"));
        let mut load = ChildLoad { process, output, window: 0 };
        load.window = load.answer()?.trim_end().parse()?;
        Ok(load)
    }

    fn answer(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "the load's process has failed");
        Ok(line)
    }
}

impl Traffic for ChildLoad {
    fn window(&self) -> u64 {
        self.window
    }

    fn run(&mut self, operations: u64, seed: u64) -> Result<()> {
        let input = self.process.stdin.as_mut().expect("the input is piped");
        input.write_all(format!("{operations} {seed}\n").as_bytes())?;
        self.answer().map(drop)
    }
}

impl Drop for ChildLoad {
    fn drop(&mut self) {
        // This closes the child's input, which ends it.
        let _ = self.process.wait();
    }
}

/// The child's side.
pub(crate) fn obey(traffic: &mut dyn Traffic) -> Result<()> {
    println!("{}", traffic.window());
    for line in io::stdin().lines() {
        let line = line?;
        let (operations, seed) = line.split_once(' ').context("expected operations and a seed")?;
        traffic.run(operations.parse()?, seed.parse()?)?;
        println!("done");
    }
    Ok(())
}
