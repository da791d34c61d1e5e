//! Admission by rank as a tower layer: who gets the next slot under overload.
