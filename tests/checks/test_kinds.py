import asyncio
import json
import random
from types import SimpleNamespace

import pytest

from abreast.cases.checks import Check, parse_check
from abreast.cases.promptfoo_assertions import convert_assertions
from abreast.checks.auto import describe_auto
from abreast.checks.runner import CheckRunner
from abreast.checks.scoring.final_number import score_number
from abreast.core.errors import InvalidInputError
from abreast.providers.models import Telemetry
from abreast.tools.models import ToolInvocation
from tests.checks.support import Answer, build_case

UNIT_SCHEMA = {"properties": {"unit": {"default": "C"}}}
TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": UNIT_SCHEMA}}]
LIMA, CUSCO = ("get_weather", {"city": "Lima"}), ("get_weather", {"city": "Cusco"})


def build_calls(*calls):
    invocations = [
        ToolInvocation(tool_call_id="1", tool_name=name, args=args, state="cancelled", step=0)
        for name, args in calls
    ]
    return Answer("", tuple(invocations))


def test_contains_respects_word_and_number_boundaries(scorer):
    rows = [
        ("The total is 512.", "12", False),
        ("It is -4.", "4", False),
        ("80", "8", False),
        ("12.5 or 3.12 or 12,000 or 1/12", "12", False),
        ("It is 12.", "12", True),
        ("12kg", "12", True),
        ("$12.00", "12", True),
        ("3,12,15", "12", True),
        ("A Parisian", "Paris", False),
        ("_Paris_'s", "Paris", True),
        ("It’s Côte d’Ivoire", "Côte d'Ivoire", True),
        ("New\nYork", "New York", True),
        ("首都是北京。", "北京", True),
        ("共有512个", "12", False),
        ("共有１２个", "12", True),
        ("五十二", "十二", False),
        ("首都はParisです", "Paris", True),
        ("インドネシア", "インド", False),
        ("서울입니다", "서울", True),
        ("เมืองหลวงคือกรุงเทพ", "กรุงเทพ", True),
        ("भारतीय", "भारत", False),
        ("word " * 5000 + "Lima", "Lima", True),
    ]
    assert scorer.list_mismatches("contains", rows) == []
    assert scorer.score_answer("contains", "NYC", "New York", accepted=["New York", "NYC"]).passed


def test_checks_ignore_reasoning_and_fail_at_the_step_limit(scorer):
    rows = [
        ("Maybe Lima. No.</think>It is Cusco.", "Lima", False),
        ("[THINK]Maybe Lima. No.[/THINK]It is Cusco.", "Lima", False),
        ("<think>Maybe Lima", "Lima", False),
        ("Lima. The tag `</think>` ends reasoning.", "Lima", True),
    ]
    assert scorer.list_mismatches("contains", rows) == []
    answer = Answer("Lima", telemetry=Telemetry(finish_reason="step_limit"))
    for check in ("contains", "not-contains=Cusco"):
        result = scorer.score_answer(check, answer, "Lima")
        assert (result.passed, "step limit" in result.detail) == (False, True)


def test_json_is_compared_by_value_and_never_repaired(scorer):
    expected, compact = '{"city": "Lima", "n": 1}', '{"n":1.0,"city":"Lima"}'
    rows = [
        (compact, expected, True),
        (f"Here [1]:\n```JSON\n{compact}\n```", expected, True),
        (f"See [1]: {compact}.", "{'city': 'Lima', 'n': 1}", True),
        ('{"n":true,"city":"Lima"}', expected, False),
        ('{"n":1,"city":"Lima",}', expected, False),
        (f'{{"result": {compact}', expected, False),
        (f'{compact} or {{"n":2}}', expected, False),
        ("[2, 1]", "[1, 2]", False),
    ]
    assert scorer.list_mismatches("json", rows) == []
    rows = [(compact, expected, True), (f"```json\n{compact}\n```", expected, False)]
    assert scorer.list_mismatches("equals", rows) == []
    detail = scorer.score_answer("json", '{"city": "Cusco", "n": 1}', expected).detail
    assert detail == 'Its JSON differs: $.city is "Cusco", not "Lima".'


def test_schema_variables_are_substituted(scorer):
    check = Check(kind="json_schema", json_schema={"properties": {"a": {"const": "{{expected}}"}}})
    for answer, expected, passed in [('"Lima"', "Lima", True), ("5", "5", True), ("6", "5", False)]:
        result = scorer.score_answer(check, f'{{"a": {answer}}}', variables={"expected": expected})
        assert result.passed is passed


def test_tool_calls_are_matched_by_name_arguments_and_order(scorer):
    both = json.dumps(
        [{"name": name, "arguments": json.dumps(args)} for name, args in (LIMA, CUSCO)]
    )
    alternatives = '[{"get.weather": {"city": ["lima", "Lima, Peru"], "days": [1, ""]}}]'
    rows = [
        (build_calls(CUSCO, LIMA), both, True),
        (build_calls(LIMA, LIMA), both, False),
        (build_calls(LIMA, CUSCO, LIMA), both, False),
        (build_calls(LIMA), "get_weather(city='Lima', unit='C')", True),
        (build_calls(LIMA), "[get_weather(city='Lima', unit='F')]", False),
        (build_calls(LIMA, CUSCO), '["get_weather", "get_weather(city=\'Lima\')"]', True),
        (build_calls(LIMA), alternatives, True),
        (build_calls(CUSCO), alternatives, False),
        (build_calls(), "[]", True),
        (build_calls(LIMA), "[]", False),
    ]
    for check in ("tool-call", "auto"):
        assert scorer.list_mismatches(check, rows, tools=TOOLS) == []
    rows = [(build_calls(CUSCO, LIMA), both, False), (build_calls(LIMA, CUSCO), both, True)]
    assert scorer.list_mismatches("tool-call-ordered", rows) == []
    rows = [(build_calls(LIMA, ("refund", {})), None, False), (build_calls(LIMA), None, True)]
    assert scorer.list_mismatches("not-tool-call=refund", rows) == []
    expected_calls = [{"name": "get_weather", "arguments": {"city": "Lima"}}]
    result = scorer.score_answer("tool-call", build_calls(CUSCO), expected_calls=expected_calls)
    assert result.detail == 'In its call of get_weather, arguments.city is "Cusco", not "Lima".'


def test_limits_negation_and_own_checks(scorer):
    answer = Answer("Guten Tag", telemetry=Telemetry(cost_usd=0.02, duration_ms=1500))
    checks = ["cost=0.02", "cost=$0.01", "latency=2s", "latency=500", "word-count=1", "not-cost=0"]
    results = [scorer.score_answer(check, answer).passed for check in checks]
    assert results == [True, False, True, False, False, True]
    assert scorer.score_answer("not-cost=1", "No telemetry").passed is None
    own_checks = convert_assertions(["icontains:guten", "not-contains:Tag"])
    assert scorer.score_answer("case", answer, checks=own_checks[:1]).passed
    result = scorer.score_answer("case", answer, checks=own_checks)
    expected_detail = 'The not-contains check failed. Negated. It contains "Tag".'
    assert (result.passed, result.detail) == (False, expected_detail)
    assert scorer.score_answer("case", answer) is None
    for text in ("cost", "latency=soon", "nonsense", "python", "json-schema=/etc/hosts"):
        with pytest.raises(InvalidInputError):
            parse_check(text)


def test_auto_compares_short_answers_and_reports_its_choices(scorer):
    rows = [
        ("It was **the Denver Broncos**.", "Denver Broncos", True),
        ("beatles", "The Beatles", True),
        ("Bogota, Colombia", "Bogotá", True),
        ("John F Kennedy", "John F. Kennedy", True),
        ("Lima or Cusco", "Lima", False),
        ("Cusco or Lima", "Lima", False),
        ("It is not Lima.", "Lima", False),
        ("Lima is on the coast. The answer is Cusco.", "Lima", False),
        ("Yes, there is no doubt.", "yes", True),
        ("No, although some say yes.", "yes", False),
        ("That is not true.", "False", True),
        ("Yes or no, it depends.", "yes", False),
        ("It is 1067.", "01067", False),
        ("It is Lima.", "The capital of Peru is Lima.", None),
    ]
    rows += [
        ("Negative. It has positive notes, though.", "positive", False),
        ("positive, negative, neutral", "positive", False),
        ("Positive, with few negative notes.", "positive", True),
        ("non-toxic", "toxic", False),
        ("billing_refund", "billing", False),
        ("There were 4.", "four", True),
    ]
    assert scorer.list_mismatches("auto", rows, prompt="Positive, negative or neutral?") == []
    expected_values = ["4", "Sum.\n#### 1,000", "B", "{}", "Lima", "3 Musketeers", "a\nb", None]
    cases = [*map(build_case, expected_values), build_case(expected_calls=[], tools=TOOLS)]
    assert describe_auto(cases) == {
        "number": 2,
        "choice": 1,
        "json": 1,
        "short_answer": 2,
        "judge": 1,
        "tool_call": 1,
    }


def test_short_answers_accept_other_spellings_and_no_other_value(scorer):
    rows = [
        ("It opened on March 4th, 1931.", "4 March 1931", True),
        ("It opened on 1931-03-04.", "Mar. 4, 1931", True),
        ("It opened on March 4, 1931.", "March 1931", True),
        ("It opened on March 14, 1931.", "4 March 1931", False),
        ("It opened in May 1931.", "4 May 1931", False),
        ("Early 1931.", "In 1931", True),
        ("By E.B. White.", "E. B. White", True),
        ("By E. B. White.", "E.B. White", True),
        ("The 2nd law.", "second law", True),
        ("The third law.", "second law", False),
        ("Mumbai (or Bombay)", "Mumbai", True),
        ("Pune (or Mumbai)", "Mumbai", False),
        ("Mumbai (or maybe Pune)", "Mumbai", False),
        ("It is called a tittle or dot.", "tittle", True),
        ("So the answer is ] ).", "] )", True),
        ("Close it with `])`.", "] )", True),
        ("So the answer is ] ) ).", "] )", False),
        ("> ] )", "] )", False),
    ]
    assert scorer.list_mismatches("auto", rows) == []
    telemetry = SimpleNamespace(finish_reason="length")
    rows = [
        (Answer("It is Lima. The city was", telemetry=telemetry), "Lima", True),
        (Answer("Let me list cities. Lima is one, and", telemetry=telemetry), "Lima", False),
    ]
    assert scorer.list_mismatches("auto", rows) == []


def test_promptfoo_assertions_keep_their_behaviour(scorer):
    rows = [
        ("contains:12", "512", True),
        ('icontains-all:"A, b",c', "a, B and C", True),
        ("contains-any:x,y", "z", False),
        ("Paris", "Paris\n", False),
        ("starts-with:Hi", " Hi", False),
        ({"type": "equals", "value": {"a": 1}}, '{ "a":1 }', True),
        ({"type": "regex", "value": r"^(?<n>\d+)$"}, "12", True),
        ({"type": "regex", "value": r"^\d+$"}, "12\n", False),
        ("is-json", "```json\n{}\n```", False),
        ("contains-json:{required: [a]}", 'So [{"b": 1}, {"a": 1}].', True),
        ("contains-json", "[1]", False),
        ("levenshtein(3):sitting", "kitten", True),
        ("levenshtein(2):sitting", "kitten", False),
        ({"type": "not-word-count", "value": {"min": 3}}, "Two words", True),
    ]
    for assertion, answer, passed in rows:
        [check] = convert_assertions(assertion)
        assert scorer.score_answer(check, answer).passed is passed, assertion
    for assertion in ("javascript:output.length", "fn:true", {"type": "javascript"}):
        with pytest.raises(InvalidInputError, match="javascript has no equivalent"):
            convert_assertions(assertion)


def test_similarity_reads_the_whole_text():
    class PrefixEmbedder:
        async def embed_documents(self, texts):
            words = ("Hello", "weather", "refund")
            return [json.dumps([text[:2000].count(word) for word in words]) for text in texts]

    opening, runner = "Hello there. " * 230, CheckRunner(None, PrefixEmbedder())
    case = build_case(opening + "Your refund is approved.")
    for text, passed in (
        (opening + "The weather is fine. " * 240, False),
        (case.expected[0], True),
    ):
        result = asyncio.run(runner.run_check(Check(kind="similarity"), case, "", [Answer(text)]))
        assert result.passed is passed


def test_arbitrary_text_always_gets_a_result_with_a_reason(scorer):
    fragments = [
        *(
            "The answer is ",
            "Answer:",
            "A",
            "B.",
            " or ",
            "**",
            "\\boxed{",
            "}",
            "{",
            "[",
            '"',
            "$",
        ),
        *(
            "1",
            "0",
            ",",
            ".",
            "/",
            "-",
            "e9",
            "%",
            "万",
            "十",
            "½",
            "²",
            "٣",
            "\n",
            " ",
            "one",
            "=",
        ),
    ]
    generator = random.Random(1)
    for _ in range(300):
        answer, expected = ("".join(generator.choices(fragments, k=count)) for count in (12, 3))
        describe_auto([build_case(expected)])
        for check in ("auto=Lima", "auto=yes", "choice=A", "json={}", "contains=1"):
            assert scorer.score_answer(check, answer).detail
        assert score_number(answer, ["1"], expected, None, False).detail
