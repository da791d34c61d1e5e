//! `Guard` and its policy file.

mod admission;
mod allocation;
mod breakers;
mod check;
mod clients;
mod errors;
mod limits;
mod matching;
mod overrides;
mod reference;
mod reload;
mod replay;
mod rig;
mod tiers;
mod watch;
