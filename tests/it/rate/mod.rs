//! Rate limits in real servers and clients.

mod clients;
mod servers;
