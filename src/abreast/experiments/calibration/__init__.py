"""Serves the calibration of judges, and tries other rubrics on the labelled answers."""
