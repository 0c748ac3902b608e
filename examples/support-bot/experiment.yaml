# yaml-language-server: $schema=../../docs/experiment-file.schema.json
# Compares a Python function with the log of the bot that it replaces. It needs no model.
title: Support bot
set: conversations.jsonl
columns:
  - name: production
    model: logged
  - name: candidate
    model: python:agent.py:run
checks:
  - tool-call
  - python=agent.py:is_brief
gates:
  min_pass_rate: 0.75
