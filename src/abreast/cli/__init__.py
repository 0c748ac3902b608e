"""The `abreast` command line.

Each command imports its implementation lazily, which keeps `--help` fast.
"""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from abreast.cli.options import DataDir
from abreast.cli.run.command import handle_run
from abreast.core import logs
from abreast.core.errors import AbreastError, DiskFullError, is_out_of_space

app = typer.Typer(
    help="A self-hosted lab for choosing between language models. The default command is serve.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
users_app = typer.Typer(help="Manage users.", no_args_is_help=True)
app.add_typer(users_app, name="users")
library_app = typer.Typer(help="Manage the library of context items.", no_args_is_help=True)
app.add_typer(library_app, name="library")


@app.command("serve")
def handle_serve(
    data_dir: DataDir,
    host: Annotated[str | None, typer.Option(help="[default: 127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="[default: 8321]")] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
    workers: Annotated[
        int | None,
        typer.Option(min=1, max=64, help="More than 1 requires ABREAST_REDIS_URL. [default: 1]"),
    ] = None,
    worker_on: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Start the server and open it in the browser."""
    from abreast.cli.serve import start_server

    start_server(data_dir, host, port, workers, worker_on, open_browser=not no_browser)


@app.command("link")
def handle_link(data_dir: DataDir) -> None:
    """Print a link that signs the owner in to the running server. It works once, for 10 minutes."""
    from abreast.cli.sign_in_link import create_sign_in_link

    print(create_sign_in_link(data_dir))


@app.command("ask")
def handle_ask(
    data_dir: DataDir,
    models: Annotated[
        list[str], typer.Option("--model", "-m", help="provider:model. Repeat it for each model.")
    ],
    prompt: Annotated[
        str | None, typer.Argument(help="If omitted or -, it is read from standard input.")
    ] = None,
    system: Annotated[str, typer.Option("--system", "-s", help="A system prompt.")] = "",
    temperature: float | None = None,
    max_tokens: int | None = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Compare models on one prompt, and save the session. Exits with 1 if an answer fails."""
    from abreast.cli.ask import ask_models

    settings = {"temperature": temperature, "max_tokens": max_tokens}
    chats = [{"model_name": name, "context_text": system, "settings": settings} for name in models]
    raise typer.Exit(0 if ask_models(data_dir, chats, prompt, as_json=as_json) else 1)


app.command("run")(handle_run)


@app.command("models")
def handle_models(
    data_dir: DataDir,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """List the models of all connected providers."""
    from abreast.cli.models import show_models

    show_models(data_dir, as_json=as_json)


@app.command("doctor")
def handle_doctor(data_dir: DataDir) -> None:
    """Check the database and each provider. Exits with 1 if one fails."""
    from abreast.cli.doctor import run_diagnostics

    raise typer.Exit(0 if run_diagnostics(data_dir) else 1)


@app.command("backup")
def handle_backup(
    data_dir: DataDir, file: Annotated[Path, typer.Argument(help="The backup file to create.")]
) -> None:
    """Save the whole database to one file. The server may be running."""
    from abreast.cli.backup import run_backup

    run_backup(data_dir, file.absolute())


@app.command("restore")
def handle_restore(
    data_dir: DataDir, file: Annotated[Path, typer.Argument(help="The backup file to restore.")]
) -> None:
    """Restore a backup into a new data directory or an empty external database."""
    from abreast.cli.backup import run_restore

    run_restore(data_dir, file.absolute())


@users_app.command("add")
def add_user(
    data_dir: DataDir,
    email: str,
    admin: Annotated[bool, typer.Option("--admin", help="Make the user an admin.")] = False,
) -> None:
    """Print a new API token for a user. A new user is created and added to the allowlist."""
    from abreast.cli.users import create_user_token

    print(create_user_token(data_dir, email, admin=admin))


@users_app.command("allow")
def allow_users(data_dir: DataDir, addresses_or_domains: list[str]) -> None:
    """Add email addresses or domains to the sign-in allowlist."""
    from abreast.cli.users import add_allowlist_entries

    add_allowlist_entries(data_dir, addresses_or_domains)


@library_app.command("import")
def import_items(
    data_dir: DataDir,
    paths: Annotated[list[Path], typer.Argument(exists=True, help="Files and directories.")],
    title_column: Annotated[str | None, typer.Option(help="[default: title, name, ...]")] = None,
    content_column: Annotated[
        str | None, typer.Option(help="[default: content, text, ...]")
    ] = None,
    category_column: Annotated[str | None, typer.Option(help="[default: category]")] = None,
    tags_column: Annotated[str | None, typer.Option(help="[default: tags, keywords, ...]")] = None,
    sheet: Annotated[str | None, typer.Option(help="The xlsx worksheet to read.")] = None,
    header_row: Annotated[
        int | None, typer.Option(min=0, help="The header's row number, or 0 if there is none.")
    ] = None,
    category: Annotated[str | None, typer.Option(help="The category of items without one.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A tag to add to every item.")] = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="Share the items with all users.")
    ] = False,
) -> None:
    """Import documents (Markdown, text, Word, PDF) and tables. Exits with 1 if a file fails."""
    from abreast.cli.library import import_paths

    options = {
        "title_column": title_column,
        "content_column": content_column,
        "category_column": category_column,
        "tags_column": tags_column,
        "sheet": sheet,
        "header_row": header_row,
        "category": category,
        "shared": shared,
        "tag": tag,
    }
    raise typer.Exit(0 if import_paths(data_dir, paths, options) else 1)


def main() -> None:
    """Run the command in `sys.argv`, `serve` by default, and report expected errors on stderr."""
    # With the default threshold, the garbage collector mostly scans objects that imports and
    # running answers still reference.
    gc.set_threshold(20_000)
    logs.configure_logging()
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        from importlib.metadata import version

        print("abreast", version("abreast"))
        return
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments.insert(0, "serve")
    try:
        app(arguments, prog_name="abreast")
    except AbreastError as error:
        sys.exit(f"abreast: {error}")
    except OSError as error:
        if not is_out_of_space(error):
            raise
        sys.exit(f"abreast: {DiskFullError('The')}")
