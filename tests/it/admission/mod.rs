//! Concurrency limits and admission in real stacks.

mod bodies;
mod computing;
mod deadlines;
mod ranks;
mod traffic;
mod uploads;
