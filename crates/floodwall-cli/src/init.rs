//! `floodwall init`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

const STARTER: &str = include_str!("starter.toml");

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The file to create, or `-` for standard output
    #[arg(default_value = "floodwall.toml")]
    policy: PathBuf,
}

pub(crate) fn run(args: &Args, out: &mut dyn Write) -> Result<()> {
    if args.policy == Path::new("-") {
        return Ok(out.write_all(STARTER.as_bytes())?);
    }
    let name = args.policy.display();
    match File::create_new(&args.policy).and_then(|mut file| file.write_all(STARTER.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!(
                "{name} exists already and is left as it is; `floodwall init -` prints the starter"
            )
        }
        written => written.with_context(|| format!("cannot write {name}"))?,
    }
    Ok(writeln!(
        out,
        "Wrote {name}. See what it means with `floodwall check {name}`."
    )?)
}
