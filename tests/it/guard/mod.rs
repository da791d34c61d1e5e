//! `Guard` and its policy file.

mod admission;
mod allocation;
mod bans;
mod breakers;
mod check;
mod clients;
mod errors;
mod fleet;
mod generated;
mod headers;
mod limits;
mod matching;
mod overrides;
mod panics;
mod public_pages;
mod reference;
mod refunds;
mod reload;
mod repeats;
mod replay;
mod rig;
mod several;
mod sides;
mod slots;
mod tiers;
mod watch;
