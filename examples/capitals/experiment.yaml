# yaml-language-server: $schema=../../docs/experiment-file.schema.json
# Compares two prompts on a built-in model, which is downloaded on first use.
title: Capitals
set: cases.csv
columns:
  - name: question
    model: local:HuggingFaceTB/SmolLM2-135M-Instruct
    prompt: What is the capital of {{country}}?
    settings: &settings {max_tokens: 30, temperature: 0}
  - name: terse
    model: local:HuggingFaceTB/SmolLM2-135M-Instruct
    system: file://terse.txt
    prompt: "Country: {{country}}. Capital:"
    settings: *settings
checks:
  - contains
  - not-contains=sorry
gates:
  min_pass_rate: 0.5
