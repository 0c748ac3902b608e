import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast.cases import templates
from abreast.core.errors import InvalidInputError
from tests.cases.support import parse_first_case

ROW = {"Text": "Hi", "Preis (EUR)": 5, "numbers": [1, 2, 3], "user": {"Name": "Ann"}, "raw": "[7]"}


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ text }} {{Preis (EUR)}} {{preis (eur)}}", "Hi 5 5"),
        (
            "{{numbers}} {{numbers[0]}} {{numbers.1}} {{numbers[-1]}} {{raw[0]}}",
            "[1, 2, 3] 1 2 3 7",
        ),
        (
            "{{user.name}} {{user['Name'] | upper}} {{Text|tojson}} {{numbers|dump}}",
            'Ann ANN "Hi" [1, 2, 3]',
        ),
        (r'\{{Text}} \{% if %} {"a": {"b": {{{Text}}}}', '{{Text}} {% if %} {"a": {"b": {Hi}}'),
    ],
)
def test_variables_are_filled(template, expected):
    templates.validate_template(template, list(ROW))
    assert parse_first_case(ROW, template).turns == [expected]


@pytest.mark.parametrize(
    ("template", "expected_message"),
    [
        ("{{Text | wordcount}}", "filter that is not supported"),
        ("{% if Text %}A{% endif %}", "syntax at `{% if Text"),
        ('{{"a": {"b": 1}}}', "is not supported"),
        ("{{Text + 1}}", "is not a column"),
    ],
)
def test_other_template_syntax_is_rejected(template, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        templates.validate_template(template, list(ROW))


@given(
    st.lists(st.sampled_from(["{{", "}}", "{{x}}", "{{y}}", "{{X|trim}}", "x", " "])).map("".join)
)
def test_accepted_template_has_no_variable_left(template):
    try:
        templates.validate_template(template, ["x"])
    except InvalidInputError:
        return
    assert "x" not in templates.find_variable_names(templates.render_template(template, {"x": "v"}))


def test_template_keeps_turns_and_choices():
    case = parse_first_case({"turns": ["A", "B"], "expected": ["C", "D"]}, "Be brief. {{turns}}")
    assert (case.turns, case.expected) == (["Be brief. A", "Be brief. B"], ["C", "D"])
    row = {"question": "Q?", "choices": ["x", "y"], "answer": "B"}
    for template in ("{{question}}", "{{question}}\n\n{{choices}}"):
        assert parse_first_case(row, template).turns == ["Q?\n\nA. x\nB. y"]
    assert parse_first_case(row, "{{choices[0]}} or {{choices[1]}}").turns == ["x or y"]
