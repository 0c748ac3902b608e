"""Abreast: a self-hosted lab for choosing between language models."""
