import pytest

from abreast.cases import parsing
from abreast.cases.models import Layout
from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError
from tests.cases.support import parse_first_case, parse_set

MCQ = "Q?\n\nA. x\nB. y\nC. z"
XYZ = ["x", "y", "z"]
SPANS = {"text": ["E", "F", "E"], "answer_start": [1, 2, 1]}
SQUAD_QUESTION = {"question": "Q?", "answers": [{"text": "E", "answer_start": 1}]}
LABELLED = [{"label": label, "text": text} for label, text in zip("ABC", XYZ, strict=True)]


@pytest.mark.parametrize(
    ("content", "prompt", "right_answers"),
    [
        ({"instruction": "Do.", "input": "I", "output": "E", "text": "Do. I E"}, "Do.\n\nI", ["E"]),
        ({"instruction": "Do.", "input": "", "output": "E"}, "Do.", ["E"]),
        ({"instruction": "Q?", "context": "C", "response": "E", "category": "c"}, "Q?\n\nC", ["E"]),
        ({"question": "Q?", "answer": "1+1=2\n#### 2"}, "Q?", ["1+1=2\n#### 2"]),
        ({"question": "Q?", "answer": ["E", "F"]}, "Q?", ["E", "F"]),
        ("question,answers\nQ?,['E' 'F']", "Q?", ["E", "F"]),
        ('prompt,expected\nQ?,"[""E"", ""F""]"\nR?,G', "Q?", ['["E", "F"]']),
        ({"question": "Q?", "answer": {"value": "E", "aliases": ["F"]}}, "Q?", ["E", "F"]),
        ({"input": [3, 1], "expected": [1, 3]}, "[3, 1]", ["[1, 3]"]),
        ({"prompt": "Q?", "expected": {"b": 1, "a": 2}}, "Q?", ['{"b": 1, "a": 2}']),
        ({"prompt": "Q?", "expected": 0}, "Q?", ["0"]),
        ({"id": 1, "context": "C", "question": "Q?", "answers": SPANS}, "C\n\nQ?", ["E", "F"]),
        (
            {"title": "T", "paragraphs": [{"context": "C", "qas": [SQUAD_QUESTION]}]},
            "C\n\nQ?",
            ["E"],
        ),
        ({"question": "Q?", "passage": "C", "answer": False}, "C\n\nQ?", ["false"]),
        (
            {"question": "Q?", "context": {"contexts": ["C", "D"], "label": "E"}},
            "C\n\nD\n\nQ?",
            [None],
        ),
        ({"query": "Q?", "passages": [{"text": "C", "is_gold": 1}]}, "C\n\nQ?", [None]),
        ({"question": "Q?", "answer": "logged", "ground_truth": "E"}, "Q?", ["E"]),
        ({"prompt": "Q?", "response": "E", "label": "good"}, "Q?", ["E"]),
        ({"inputs": {"question": "Q?"}, "outputs": {"answer": "E"}}, "Q?", ["E"]),
        ("question,choice0,choice1,choice2,answer\nQ?,x,y,z,1", MCQ, ["B"]),
        ("question,option 1,option 2,option 3,answer\nQ?,x,y,z,1", MCQ, ["A"]),
        ("question,A,B,C,D,answer\nQ?,x,y,z,,(b)", MCQ, ["B"]),
        ("question,choices,answer\nQ?,['x' 'y' 'z'],0", MCQ, ["A"]),
        ([{"question": "Q?", "choices": XYZ, "answer": n} for n in (1, 0)], MCQ, ["B"]),
        ([{"question": "Q?", "choices": XYZ, "answer": n} for n in (1, 3)], MCQ, ["A"]),
        ({"question": "Q?", "choices": XYZ, "answer": "y"}, MCQ, ["B"]),
        ({"question": "Q?", "choices": XYZ, "label": -1}, MCQ, [None]),
        ({"question": "Q?", "choices": XYZ, "answer": None, "label": "B"}, MCQ, ["B"]),
        ({"question": "Q?", "choices": XYZ, "answer": "AC"}, MCQ, ["A, C"]),
        ({"question": "Q?", "options": "A) x B) y C) z", "answer": "C"}, MCQ, ["C"]),
        ({"problem": "Q?", "options": "a ) x , b ) y , c ) z", "correct": "b"}, MCQ, ["B"]),
        ({"input": "Q?", "target_scores": {"x": 0, "y": 1, "z": 0}, "target": "Why"}, MCQ, ["B"]),
        ({"Body": "C", "Question": "Q?", "Answer": 2}, "C\n\nQ?", ["2"]),
        ({"question": "Q?", "body": "E"}, "Q?", [None]),
        ({"question": "Q?", "options": ["A)x", "B)y", "C)z"], "correct": "C"}, MCQ, ["C"]),
        (
            {"question": "Q?", "options": dict(zip("ABC", XYZ, strict=True)), "answer": "z"},
            MCQ,
            ["C"],
        ),
        (
            {"question": "Q?", "choices": {"text": XYZ, "label": [*"123"]}, "answerKey": "2"},
            MCQ,
            ["B"],
        ),
        ({"question": {"stem": "Q?", "choices": LABELLED}, "answerKey": "B"}, MCQ, ["B"]),
        ({"input": "Q?", "target_scores": {"x": 0, "y": 1, "z": 0}}, MCQ, ["B"]),
        ({"question": "Q?", "mc1_targets": {"choices": XYZ, "labels": [0, 0, 1]}}, MCQ, ["C"]),
        ({"question": MCQ, "choices": XYZ, "answer": "B"}, MCQ, ["B"]),
        ("prompt,a,b,expected\nAdd them,0,1,1", "Add them", ["1"]),
        ({"prompt": "Q?", "options": {"temperature": 1, "seed": 1}, "expected": "E"}, "Q?", ["E"]),
        ("Prompt,Language\nInto {{language}},French", "Into French", [None]),
        ("prompt,context\n{{Context}} Q?,C", "C Q?", [None]),
        ("prompt,target\nInto {{target}},French", "Into French", [None]),
        ("prompt,answer\nFix {{answer}},E\nQ?,F\nR?,G", "Fix {{answer}}", ["E"]),
    ],
)
def test_row_has_exact_prompt_and_right_answers(content, prompt, right_answers):
    case = parse_first_case(content)
    assert (case.turns, case.accepted or case.expected) == ([prompt], right_answers)


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    [
        ({"question": "Q?", "choices": XYZ, "answer": 1}, {}, "index0 .* or to index1"),
        ({"question": "Q?", "choices": [2, 0, 1], "answer": 0}, {}, "text .* or to index0"),
        ("question,A,B,C,answer\nQ?,x,y,z,A\nR?,x,y,z,E", {}, "line 3: .* E, is none of its 3"),
        ("prompt,__expected\nQ?,javascript:output.length", {}, "line 2: .* javascript has no"),
        ("prompt,checks\nQ?,contains={{typo}}", {}, "{{typo}} is not a column"),
        ("prompt,checks\nQ?,python=a.py:f", {}, "belongs to an experiment"),
        ('prompt,checks\nQ?,"{""kind"":""judge"",""model_name"":""a:b""}"', {}, "model_name"),
        ("prompt,image\nQ?,/etc/a.png", {}, "names the file /etc/a.png"),
        ("prompt\nQ?", {"each_turn": True}, "needs conversations"),
        ({"a": {"b": "Q?"}}, {"prompt_column": ["a.c"]}, "no column named a.c"),
    ],
)
def test_ambiguous_or_invalid_set_is_rejected(content, options, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        parse_set(content, **options)


def test_case_count_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "EXPERIMENT_ROWS", 2)
    assert len(parse_set("prompt\nA\nB").rows) == 2
    with pytest.raises(TooLargeError, match="may hold 2 rows"):
        parse_set("prompt\nA\nB\nC")


def test_options_name_or_disable_each_role():
    row = {"data": [{"q": "Q?"}], "system": "v2", "rules": "S", "choices": XYZ, "answer": 1}
    options = {"prompt_column": ["data[0].q"], "system_column": "rules", "answer_format": "index1"}
    case = parse_first_case(row, **options)
    assert (case.turns, case.system, case.expected, case.choices) == ([MCQ], "S", ["A"], XYZ)
    case = parse_first_case(row, **options, choice_column=[""], expected_column="")
    assert (case.turns, case.expected) == (["Q?"], [None])
    case = parse_first_case({"prompt": "Q?", "answer": ["E", "F"]}, json_expected=True)
    assert (case.expected, case.accepted) == (['["E", "F"]'], [])


def test_json_lists_in_cells_are_turns():
    case = parse_first_case('prompt,expected\n"[""A"", ""B""]","[""C"", ""D""]"\nE,F')
    assert (case.turns, case.expected, case.accepted) == (["A", "B"], ["C", "D"], [])


def test_row_has_its_own_checks():
    parsed = parse_set("prompt,__expected,__expected2,checks\nQ?,icontains:guten,Tag,not-regex=x")
    [case] = parsed.parse_cases()
    assert [(check.kind, check.value, check.negate) for check in case.checks] == [
        ("contains", "guten", False),
        ("equals", "Tag", False),
        ("regex", "x", True),
    ]
    assert (case.expected, parsed.layout.has_checks) == ([None], True)


def test_unused_columns_depend_on_the_templates():
    parsed = parse_set("id,system,Context,prompt,tone,answer,notes\n1,S,C,Be {{Tone}},calm,E,N")
    layout, [case] = parsed.layout, parsed.parse_cases(system_template="Use {{context}}")
    assert (case.system, case.turns) == ("S", ["Be calm"])
    assert layout.find_unused_columns() == ["id", "notes"]
    assert layout.find_unused_columns(["{{prompt}} {{ID}}"], replaces_prompts=True) == [
        "Context",
        "notes",
    ]


def test_version_1_rows_are_parsed_as_released():
    layout = Layout(
        columns=["turns", "Tone", "answer"], prompts=["turns"], expected=["answer"], tags=[]
    )
    cells = {"turns": ["{{tone}} {{Tone}}", "{{answer}}"], "Tone": "calm", "answer": ["", "E"]}
    case = parsing.parse_case(layout, cells)
    assert (case.turns, case.expected) == (["{{tone}} calm", '["", "E"]'], [None, "E"])
    assert parsing.parse_case(layout, cells | {"turns": ["A", "B"]}, ["{{turns}}"]).turns == [
        '["A", "B"]'
    ]


def test_case_key_depends_only_on_the_input():
    [key] = parse_set("system,prompt,expected,tags\nS,Q?,E,x").case_keys
    messages = [{"role": "system", "content": "S"}, {"content": "Q?", "role": "user"}]
    assert parse_set({"notes": "N", "question": "Q?", "System": "S", "n": 1}).case_keys == [key]
    assert parse_set({"messages": messages}).case_keys == [key]
    assert parse_set("system,prompt\nT,Q?").case_keys != [key]

    rows = ["1,S,Q?,de", "2,S,Q?,fr", "3,S,Q?,fr", "4,S,R?,fr"]
    parsed = parse_set("\n".join(["id,system,prompt,language", *rows]))
    reordered = parse_set("\n".join(["id,system,prompt,language", *reversed(rows)]))
    assert parsed.cluster_keys == parsed.case_keys == reordered.case_keys[::-1]
    assert [parsed.case_keys.index(key) for key in parsed.case_keys] == [0, 1, 1, 3]
    assert parsed.case_keys[3:] == parse_set("system,prompt\nS,R?").case_keys
    assert (
        parse_set("word,n,answer\nw,1,E").case_keys
        == parse_set({"n": 1, "Word": "w", "id": 2}).case_keys
    )


def test_messages_nested_by_turn_and_python_typed_tools_are_converted():
    turn = [{"role": "user", "content": "Q?"}]
    properties = {"type": {"type": "tuple", "items": {"type": "float"}}, "extra": {"type": "any"}}
    tool = {"name": "geo.find", "parameters": {"type": "dict", "properties": properties}}
    case = parse_first_case({"question": [turn], "function": [tool]})
    properties = {"type": {"type": "array", "items": {"type": "number"}}, "extra": {}}
    tool = {"name": "geo_find", "parameters": {"type": "object", "properties": properties}}
    assert (case.turns, case.tools) == (["Q?"], [{"type": "function", "function": tool}])
    with pytest.raises(InvalidInputError, match="messages for each of 2 turns"):
        parse_set({"question": [turn, turn]})
