import json

from abreast.cases import set_files
from abreast.cases.models import SetOptions
from abreast.experiment_files.reader import load_experiment_file
from abreast.experiment_files.writer import write_experiment_file
from abreast.experiments.decision_settings import DecisionSettings
from abreast.experiments.models import Design, Experiment, PromptSet

SET_ID = "00000000-0000-4000-8000-000000000001"
DECISION = DecisionSettings(
    baseline=0, against=SET_ID, goal="cheapest", margin=0.07, gate={"tags": ["no"]}
)
TEXTS = [
    "no",
    "1e3",
    "09",
    "file://a.txt",
    "\\file://a",
    "a\n  b \n\n",
    "a\x85\u2028\x7f😀",
    "{{text}}",
]


def export_and_load(directory, table_rows, design, *, is_inline=True, **options):
    (path := directory / "set.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in table_rows)
    )
    batches = []
    with path.open("rb") as file:
        metadata = set_files.parse_set_file(
            file, batches.append, SetOptions(name=path.name, **options)
        )
    rows = [json.loads(case.cells_json) for batch in batches for case in batch]
    prompt_set = PromptSet.model_construct(id=SET_ID, name=path.name, layout=metadata.layout)
    experiment = Experiment.model_construct(
        title="1.10", design=design, concurrency=4, reuse=False, cap_usd=1e-7, decision=DECISION
    )
    text = write_experiment_file(experiment, prompt_set, rows if is_inline else [])
    (path := directory / "exported.yaml").write_text(text)
    return load_experiment_file(path).definition


def test_design_and_cases_read_back_unchanged(tmp_path):
    design = Design(
        columns=[{"model_name": "a:b", "context_text": text, "prompts": [text]} for text in TEXTS],
        checks=[{"kind": "judge", "value": text, "model_name": "a:b"} for text in TEXTS],
        tool_results={"no": {"010": TEXTS}},
        seed=7,
    )
    rows = [{"text": text, "gold": "1.10", "weight": 1e-7} for text in TEXTS]

    definition = export_and_load(
        tmp_path, rows, design, prompt_column=["text"], expected_column="gold"
    )

    assert [
        column.build_column().model_dump() for column in definition.columns
    ] == design.model_dump()["columns"]
    assert [check.value for check in definition.checks] == TEXTS
    assert (definition.tool_results, definition.seed) == (design.tool_results, 7)
    assert (definition.title, definition.concurrency, definition.cap_usd) == ("1.10", 4, 1e-7)
    assert (definition.set.cases, definition.set.expected_column) == (rows, "gold")
    assert (definition.baseline.column, str(definition.baseline.experiment)) == (1, SET_ID)
    assert (definition.goal, definition.margin, definition.gates.tags) == ("cheapest", 7, ["no"])


def test_steps_are_written_as_conversations_and_large_set_by_id(tmp_path):
    messages = [
        {"role": role, "content": f"{role} {n}"} for n in (1, 2) for role in ("user", "assistant")
    ]
    arguments = tmp_path, [{"messages": messages}], Design(columns=[{"model_name": "logged"}])

    inline_set = export_and_load(*arguments, each_turn=True).set
    stored_set = export_and_load(*arguments, is_inline=False).set

    assert (inline_set.cases, inline_set.each_turn) == ([{"messages": messages}], True)
    assert (str(stored_set.id), stored_set.cases) == (SET_ID, None)
