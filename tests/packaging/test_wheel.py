import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.timeout(600)
def test_wheel_built_without_node_serves_the_page_outside_the_checkout(
    create_lab, tmp_path, mock_provider
):
    source_directory, install_directory, bin_directory = (
        tmp_path / name for name in ("source", "installed", "bin")
    )
    shutil.copytree(
        ROOT,
        source_directory,
        ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache", "node_modules", "static"),
    )
    bin_directory.mkdir()
    (bin_directory / "sh").symlink_to(shutil.which("sh"))
    lab = create_lab(env={"PATH": str(bin_directory), "PYTHONPATH": str(install_directory)})
    build_command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    build_env = lab.env | {"npm_config_prefer_offline": "true"}
    subprocess.run(build_command, cwd=source_directory, env=build_env, check=True)
    [wheel] = (source_directory / "dist").iterdir()
    zipfile.ZipFile(wheel).extractall(install_directory)
    shutil.rmtree(source_directory)
    launch_script = (
        "import abreast.cli as cli; "
        f"assert cli.__file__.startswith({str(install_directory)!r}); cli.main()"
    )

    api = lab.start_server([sys.executable, "-c", launch_script], cwd=tmp_path).api

    session = api.create_session(mock_provider.add_model("From the wheel"))
    api.run_prompt(session, "Hello")
    page = api.get(f"/s/{session['id']}").text
    assert "From the wheel" in page
    assets = re.findall(r'"(/assets/[^"]+)"', page + api.get("/docs").text)
    assert assets
    assert all(api.get(asset).is_success for asset in assets)
