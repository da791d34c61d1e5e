//! Tests of rate.
