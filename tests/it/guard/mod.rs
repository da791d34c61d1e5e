//! `Guard` and its policy file.

mod admission;
mod allocation;
mod breakers;
mod check;
mod clients;
mod errors;
mod fleet;
mod limits;
mod matching;
mod overrides;
mod reference;
mod reload;
mod repeats;
mod replay;
mod rig;
mod several;
mod sides;
mod tiers;
mod watch;
