//! The `floodwall` command.

mod check;
mod init;
mod journal;
mod remote;
mod replay;
mod report;
mod suggest;
mod text;
mod traffic;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use floodwall_guard::{Policy, PolicyError};

/// Check a floodwall policy, try it on recorded traffic, and see and steer a running service
#[derive(Debug, Parser)]
#[command(name = "floodwall", version)]
enum Command {
    /// Write a short starter policy
    Init(init::Args),
    /// Say what a policy means, or what is wrong with it
    Check(check::Args),
    /// Show what a policy's limits would have done to recorded traffic
    Replay(replay::Args),
    /// Find the lowest rates and bursts that recorded traffic would have fitted in
    Suggest(suggest::Args),
    /// List, retry, drop or move deferred writes
    #[command(subcommand)]
    Journal(journal::Command),
    /// Print the policy file's JSON Schema, for editors
    Schema,
    /// Show what a running service's rules are doing
    Status(remote::status::Args),
    #[command(flatten)]
    Control(remote::control::Command),
}

fn main() -> ExitCode {
    let mut out = BufWriter::new(io::stdout().lock());
    let error = match Command::parse()
        .run(&mut out)
        .and_then(|()| Ok(out.flush()?))
    {
        Err(error) if !is_closed_pipe(&error) => error,
        _ => return ExitCode::SUCCESS,
    };
    match error.downcast_ref::<PolicyError>() {
        Some(errors) => tell(errors),
        None => tell(format_args!("error: {error:#}")),
    }
    ExitCode::from(2)
}

impl Command {
    fn run(self, out: &mut dyn Write) -> Result<()> {
        match self {
            Self::Init(args) => init::run(&args, out),
            Self::Check(args) => check::run(&args, out),
            Self::Replay(args) => replay::run(&args, out),
            Self::Suggest(args) => suggest::run(&args, out),
            Self::Journal(command) => journal::run(command, out),
            Self::Schema => write_json(&Policy::json_schema(), out),
            Self::Status(args) => remote::status::run(&args, out),
            Self::Control(command) => remote::control::run(command, out),
        }
    }
}

/// Writes to standard error. Unlike `eprintln!`, it does not panic if nobody is reading.
fn tell(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

fn write_json(value: &impl serde::Serialize, out: &mut dyn Write) -> Result<()> {
    Ok(writeln!(out, "{}", serde_json::to_string_pretty(value)?)?)
}

/// A reader such as `head` has seen enough.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
