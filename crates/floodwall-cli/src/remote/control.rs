//! `floodwall level`, and the other commands that steer a running service.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use floodwall_admin::{Control, Which};
use floodwall_breaker::Force;
use floodwall_core::Mode;
use floodwall_rate::Allowance;

use super::Service;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Switch a level of a running service off or on
    Level {
        /// From 1 (most important) to 9
        level: u8,
        #[arg(ignore_case = true)]
        switch: Switch,
        #[command(flatten)]
        term: Term,
    },
    /// Switch a running service's read-only mode on or off
    ReadOnly {
        #[arg(ignore_case = true)]
        switch: Switch,
        #[command(flatten)]
        term: Term,
    },
    /// Hold a running service's circuits open or closed, or reset them
    Circuit {
        /// The breaker's name
        breaker: String,
        #[arg(ignore_case = true)]
        action: CircuitAction,
        #[command(flatten)]
        pick: Pick,
        #[command(flatten)]
        term: Term,
    },
    /// Override the mode or rate of a running service's limit
    #[command(group = ArgGroup::new("change").required(true).multiple(true))]
    Limit {
        /// The limit's name
        limit: String,
        /// Its mode
        #[arg(long, group = "change", ignore_case = true)]
        mode: Option<LimitMode>,
        /// Its rate, such as 100/s, 30% or unlimited
        #[arg(long, group = "change")]
        rate: Option<Allowance>,
        /// Follow the policy again
        #[arg(long, group = "change", conflicts_with_all = ["mode", "rate", "lasting"])]
        clear: bool,
        #[command(flatten)]
        term: Term,
    },
    /// Give a key its whole quota back in a running service
    Reset(KeyOfLimit),
    /// End a key's ban in a running service
    Unban(KeyOfLimit),
    /// Have a running service try writes that are set aside again
    Retry {
        /// The id of one write; by default all
        id: Option<String>,
        #[command(flatten)]
        service: Service,
    },
    /// Clear every override in a running service
    Clear(Service),
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Switch {
    On,
    Off,
    /// Follow the policy again
    Clear,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum CircuitAction {
    /// Refuse every call
    Open,
    /// Let every call pass
    #[value(alias = "close")]
    Closed,
    /// Stop holding
    Clear,
    /// Close, and forget all calls
    Reset,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum LimitMode {
    Enforce,
    Observe,
    Off,
}

#[derive(Args, Debug)]
pub(crate) struct Term {
    /// How long the override lasts, such as 15min; by default until it is cleared
    #[arg(long = "for", value_name = "DURATION", value_parser = duration)]
    lasting: Option<Duration>,
    #[command(flatten)]
    service: Service,
}

#[derive(Args, Debug)]
pub(crate) struct Pick {
    /// One key, with " / " between its parts
    key: Option<String>,
    /// Instead of KEY: the id that `floodwall status` shows
    #[arg(long, conflicts_with = "key")]
    id: Option<String>,
}

#[derive(Args, Debug)]
pub(crate) struct KeyOfLimit {
    /// The limit's name
    limit: String,
    #[command(flatten)]
    pick: Pick,
    #[command(flatten)]
    service: Service,
}

pub(crate) fn run(command: Command, out: &mut dyn Write) -> Result<()> {
    let (control, service) = command.into_control()?;
    Ok(writeln!(out, "Done: {}.", service.apply(&control)?)?)
}

impl Command {
    fn into_control(self) -> Result<(Control, Service)> {
        match self {
            Self::Level {
                level,
                switch: Switch::Clear,
                term,
            } => term.unused(Control::ClearLevel { level }),
            Self::Level {
                level,
                switch,
                term,
            } => term.used(|lasting| Control::SetLevel {
                level,
                on: switch == Switch::On,
                lasting,
            }),
            Self::ReadOnly {
                switch: Switch::Clear,
                term,
            } => term.unused(Control::ClearReadOnly {}),
            Self::ReadOnly { switch, term } => term.used(|lasting| Control::SetReadOnly {
                on: switch == Switch::On,
                lasting,
            }),
            Self::Circuit {
                breaker,
                action,
                pick,
                term,
            } => action.into_control(breaker, pick.which(), term),
            Self::Limit {
                limit,
                clear: true,
                term,
                ..
            } => term.unused(Control::ClearLimit { limit }),
            Self::Limit {
                limit,
                mode,
                rate,
                term,
                ..
            } => term.used(|lasting| Control::SetLimit {
                limit,
                mode: mode.map(Mode::from),
                rate,
                lasting,
            }),
            Self::Reset(KeyOfLimit {
                limit,
                pick,
                service,
            }) => Ok((
                Control::ResetKey {
                    limit,
                    key: pick.which(),
                },
                service,
            )),
            Self::Unban(KeyOfLimit {
                limit,
                pick,
                service,
            }) => Ok((
                Control::UnbanKey {
                    limit,
                    key: pick.which(),
                },
                service,
            )),
            Self::Retry { id, service } => Ok((Control::RetryWrites { id }, service)),
            Self::Clear(service) => Ok((Control::ClearAll {}, service)),
        }
    }
}

impl CircuitAction {
    fn into_control(
        self,
        breaker: String,
        circuit: Option<Which>,
        term: Term,
    ) -> Result<(Control, Service)> {
        let state = match self {
            Self::Open => Force::Open,
            Self::Closed => Force::Closed,
            Self::Clear => return term.unused(Control::ClearCircuit { breaker, circuit }),
            Self::Reset => return term.unused(Control::ResetCircuit { breaker, circuit }),
        };
        term.used(|lasting| Control::ForceCircuit {
            breaker,
            circuit,
            state,
            lasting,
        })
    }
}

impl Term {
    fn used(self, control: impl FnOnce(Option<Duration>) -> Control) -> Result<(Control, Service)> {
        Ok((control(self.lasting), self.service))
    }

    fn unused(self, control: Control) -> Result<(Control, Service)> {
        if self.lasting.is_some() {
            bail!("--for goes with an override, and not with `clear` or `reset`");
        }
        Ok((control, self.service))
    }
}

impl Pick {
    fn which(self) -> Option<Which> {
        self.key.map(Which::Text).or(self.id.map(Which::Id))
    }
}

impl From<LimitMode> for Mode {
    fn from(mode: LimitMode) -> Self {
        match mode {
            LimitMode::Enforce => Self::Enforce,
            LimitMode::Observe => Self::Observe,
            LimitMode::Off => Self::Off,
        }
    }
}

/// In lower case, since humantime would take `15M` for months.
fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(&text.to_ascii_lowercase())
}
