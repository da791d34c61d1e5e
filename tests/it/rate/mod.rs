//! Rate limits in real servers and clients.

mod clients;
mod refunds;
mod servers;
mod sides;
