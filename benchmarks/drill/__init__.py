"""Fault injection under load, with a checker for Abreast's invariants. See docs/faults.md."""
