# A configuration in promptfoo's format. `echo` answers with the prompt, so it needs no model.
# To run the same prompts on one, add: -m provider:model
description: Greetings
prompts:
  - "Greet {{name}} in {{language}}."
  - "{% if formal %}Dear{% else %}Hi{% endif %} {{ name | upper }}, in {{language}}"
providers:
  - echo
defaultTest:
  assert:
    - type: icontains
      value: "{{name}}"
tests:
  - vars: {name: Ada, language: [French, German], formal: true}
  - vars: {name: Alan, language: Welsh}
    assert:
      - type: not-starts-with
        value: Dear
