"""Compares an experiment's columns with a baseline, and recommends one."""
