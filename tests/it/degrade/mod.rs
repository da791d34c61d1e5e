//! Tests of degrade.
