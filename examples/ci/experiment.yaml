# yaml-language-server: $schema=../../docs/experiment-file.schema.json
# The candidate has a regression, so the gate fails with exit status 1. It needs no model.
title: Ticket router
set: cases.csv
columns:
  - name: current
    model: python:router.py:run_current
  - name: candidate
    model: python:router.py:run_candidate
checks: [equals]
baseline: current
gates:
  fail_on_regression: true
  tags: [billing]
  must_pass_tags: [critical]
