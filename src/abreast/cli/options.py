"""Options that all commands share."""

from pathlib import Path
from typing import Annotated

import typer

from abreast.core.directories import get_default_data_dir

DataDir = Annotated[
    Path,
    typer.Option(
        envvar="ABREAST_DATA_DIR",
        default_factory=get_default_data_dir,
        show_default=False,
        resolve_path=True,
        help="The directory that contains the settings, the token and the embedded database.",
    ),
]
