"""Loads the labels and votes that apply to a judge, and states its corrected figures."""
