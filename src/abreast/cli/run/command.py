"""Declares the options of `abreast run`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from abreast.cli.options import DataDir
from abreast.core.errors import AbreastError

_MODEL_HELP = """A column: provider:model, logged, python:FILE.py:FUNCTION, an endpoint's URL, or
the name of a column in the experiment file. Repeat it for more."""
_CHECK_HELP = """auto, equals, contains, number, choice, json, tool-call, tool-call-ordered, regex,
json-schema, similarity or judge, against the expected values. Or KIND=VALUE, such as
contains=Paris, latency=2s, cost=0.01 or python=checks.py:name. not-KIND negates it."""
_BASELINE_HELP = """A column's number from 1 or its name, a results file, an earlier experiment's
id, or `last`. The default is the first column."""
_Texts = list[str] | None


def _declare_option(help_text: str | None, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=help_text and " ".join(help_text.split()), **options)


def _declare_texts(help_text: str, *names: str, metavar: str = "TEXT") -> Any:
    return _declare_option(help_text, *names, metavar=metavar)


def _declare_decision(help_text: str, *names: str, **options: Any) -> Any:
    return _declare_option(help_text, *names, rich_help_panel="Comparison and gates", **options)


def _declare_field(role: str) -> Any:
    return _declare_option(f"The set's field for {role}, or '' for none.", metavar="FIELD")


def handle_run(
    data_dir: DataDir,
    file: Annotated[
        Path,
        typer.Argument(
            exists=True,
            dir_okay=False,
            help="A prompt set, an experiment file (.yaml) or a promptfoo configuration.",
        ),
    ],
    models: Annotated[_Texts, _declare_texts(_MODEL_HELP, "--model", "-m")] = None,
    system: Annotated[
        _Texts,
        _declare_texts("A system prompt or file://PATH. Repeat it to compare.", "--system", "-s"),
    ] = None,
    system_file: Annotated[
        _Texts, _declare_texts("A system prompt's file.", metavar="PATH")
    ] = None,
    prompt: Annotated[
        _Texts,
        _declare_texts("A turn's template with {{variables}}, or file://PATH.", "--prompt", "-p"),
    ] = None,
    temperature: Annotated[float | None, _declare_option(None)] = None,
    max_tokens: Annotated[int | None, _declare_option(None)] = None,
    tool: Annotated[_Texts, _declare_texts("A tool source. Its writes are not executed.")] = None,
    tool_result: Annotated[
        _Texts,
        _declare_texts("A tool's canned result or file://PATH.", metavar="TOOL=RESULT"),
    ] = None,
    code_version: Annotated[
        str | None, _declare_option("The version of your own system, for --reuse.")
    ] = None,
    http_header: Annotated[
        _Texts, _declare_texts("Such as 'Authorization: Bearer {{env.TOKEN}}'.")
    ] = None,
    http_body: Annotated[
        str | None, _declare_option("JSON with {{prompt}} or {{messages}}.")
    ] = None,
    http_method: Annotated[str | None, _declare_option("POST by default.")] = None,
    http_text_path: Annotated[
        str | None, _declare_option("The answer in the reply, such as data[0].text.")
    ] = None,
    checks: Annotated[_Texts, _declare_texts(_CHECK_HELP, "--check", "-c")] = None,
    ignore_case: Annotated[
        bool, _declare_option("Make each --check case-insensitive.", "--ignore-case")
    ] = False,
    min_similarity: Annotated[float, _declare_option(None, min=-1, max=1)] = 0.8,
    judge: Annotated[str | None, _declare_option("The model of the judge checks.")] = None,
    baseline: Annotated[
        str | None, _declare_decision(_BASELINE_HELP, metavar="COLUMN|RESULTS.json|ID")
    ] = None,
    baseline_column: Annotated[
        str | None, _declare_decision("A column of the baseline run.", metavar="COLUMN")
    ] = None,
    goal: Annotated[
        str | None,
        _declare_decision("What to recommend, best by default.", metavar="best|cheapest"),
    ] = None,
    margin: Annotated[
        float | None,
        _declare_decision("The drop that counts as no worse, 0 by default.", metavar="POINTS"),
    ] = None,
    race: Annotated[
        bool | None, _declare_decision("Stop beaten columns, and end the run once it is decided.")
    ] = None,
    fail_on_regression: Annotated[
        bool | None, _declare_decision("Exit with 1 if a column is worse than the baseline.")
    ] = None,
    require_no_worse: Annotated[
        bool | None, _declare_decision("Exit with 1 unless each column is shown to be no worse.")
    ] = None,
    gate_tag: Annotated[
        _Texts, _declare_decision("Exit with 1 if a column is worse on this tag.", metavar="TAG")
    ] = None,
    must_pass: Annotated[
        _Texts, _declare_decision("Exit with 1 if a case with this tag fails.", metavar="TAG")
    ] = None,
    min_pass_rate: Annotated[
        float | None,
        _declare_decision("The minimum for each column. Without any gate, 1.", min=0, max=1),
    ] = None,
    min_tag_pass_rate: Annotated[
        _Texts, _declare_decision("The minimum on a tag, from 0 to 1.", metavar="TAG=RATE")
    ] = None,
    add_repeats: Annotated[
        int | None,
        _declare_decision("Extend this command's last run by more repeats.", min=1, max=99),
    ] = None,
    add_cases: Annotated[
        int | None, _declare_decision("Extend this command's last --limit sample.", min=1)
    ] = None,
    recheck: Annotated[
        bool,
        _declare_decision(
            "Generate the changed cases of this command's last run again.", "--recheck"
        ),
    ] = False,
    out: Annotated[
        list[Path] | None,
        _declare_option(
            "A .csv, .json, .html, .md, .xml (JUnit) or .yaml file. Repeat it for more.",
            "--out",
            "-o",
            dir_okay=False,
            metavar="FILE",
        ),
    ] = None,
    repeats: Annotated[int | None, _declare_option(None, min=1, max=100)] = None,
    limit: Annotated[
        int | None, _declare_option("Run a random sample of this many cases.", min=1)
    ] = None,
    seed: Annotated[
        int | None, _declare_option("Determines the sample and the order.", min=0)
    ] = None,
    cap: Annotated[
        float | None, _declare_option("The spending cap in US dollars.", min=0, max=1e9)
    ] = None,
    concurrency: Annotated[
        int | None, _declare_option("Concurrent answers, 16 by default.", min=1, max=256)
    ] = None,
    timeout: Annotated[
        float | None, _declare_option("Seconds for a function or endpoint, 300 by default.")
    ] = None,
    title: Annotated[str | None, _declare_option(None)] = None,
    reuse: Annotated[
        bool | None,
        _declare_option("Take the answers that identical set-ups already gave."),
    ] = None,
    dry_run: Annotated[
        bool, _declare_option("Only show a request and the estimated cost.", "--dry-run")
    ] = False,
    show_case: Annotated[
        int, _declare_option("The number of the case whose request is shown.", min=1)
    ] = 1,
    yes: Annotated[bool, _declare_option("Skip the cost confirmation.", "--yes", "-y")] = False,
    fresh: Annotated[
        bool, _declare_option("Start a new run instead of resuming.", "--fresh")
    ] = False,
    retry: Annotated[
        bool, _declare_option("Retry the failed cells of a finished run.", "--retry")
    ] = False,
    each_turn: Annotated[
        bool, _declare_option("Make a case of every assistant message.", "--each-turn")
    ] = False,
    prompt_column: Annotated[_Texts, _declare_field("a turn, or the conversation")] = None,
    expected_column: Annotated[str | None, _declare_field("the expected answer")] = None,
    expected_calls_column: Annotated[str | None, _declare_field("the expected tool calls")] = None,
    system_column: Annotated[str | None, _declare_field("the system prompt")] = None,
    context_column: Annotated[_Texts, _declare_field("text to send with the prompt")] = None,
    history_column: Annotated[str | None, _declare_field("the earlier messages")] = None,
    choice_column: Annotated[_Texts, _declare_field("the choices, or one of them")] = None,
    tools_column: Annotated[str | None, _declare_field("the tool definitions")] = None,
    logged_column: Annotated[str | None, _declare_field("the answer for -m logged")] = None,
    check_column: Annotated[_Texts, _declare_field("the case's own checks")] = None,
    file_column: Annotated[_Texts, _declare_field("the path of an image or PDF")] = None,
    tag_column: Annotated[_Texts, _declare_field("tags")] = None,
    conversation_id_column: Annotated[str | None, _declare_field("a conversation's ID")] = None,
    answer_format: Annotated[
        str | None,
        _declare_option("How a choice is named: letter, label, text, index0 or index1."),
    ] = None,
    json_expected: Annotated[
        bool, _declare_option("An expected list is one JSON value.", "--json-expected")
    ] = False,
    sheet: Annotated[
        str | None, _declare_option("The xlsx worksheet, or the array in a JSON object.")
    ] = None,
    header_row: Annotated[
        int | None, _declare_option("The header's row number, or 0 for none.", min=0)
    ] = None,
    table: Annotated[str | None, _declare_option("The table in a ZIP archive.")] = None,
    files_root: Annotated[
        str | None, _declare_option("The directory within which it may name files.")
    ] = None,
) -> None:
    """Run a prompt set on several models. Repeating the command resumes an unfinished run.

    Options override an experiment file's fields. Exits with 1 if a gate fails or a pass rate is too
    low, 2 if the run could not be started, 3 if results are missing, and 130 after Ctrl-C.
    """
    arguments = dict(locals())
    from abreast.cli.run import definition, execution, launch
    from abreast.cli.run.exit_status import ExitCode

    try:
        experiment = definition.build_experiment(file, arguments)
        options = launch.RunOptions(
            data_dir=data_dir,
            file=file,
            preview_case=show_case - 1,
            fresh=fresh,
            retry=retry,
            added_repeats=add_repeats or 0,
            added_cases=add_cases or 0,
            recheck=recheck,
            dry_run=dry_run,
            skip_confirmation=yes,
        )
        raise typer.Exit(execution.run_experiment(experiment, options))
    except AbreastError as error:
        print(f"abreast: {error}", file=sys.stderr)
        raise typer.Exit(ExitCode.REJECTED) from None
