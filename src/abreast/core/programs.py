"""Installs each set of conda-forge programs once, outside the data directory."""

import asyncio
import hashlib
import os
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from abreast.core.directories import get_programs_dir
from abreast.core.errors import UnavailableError

POSTGRESQL = ("postgresql ==18.6", "pgvector ==0.8.1")
NODE = ("nodejs ==26.10.0",)
_MARKER_FILE = ".installed"


def is_installed(specs: Sequence[str], wheels: Sequence[str] = ()) -> bool:
    return (_get_prefix(specs, wheels) / _MARKER_FILE).exists()


def ensure_installed(specs: Sequence[str], wheels: Sequence[str] = ()) -> Path:
    """Return the `bin` directory of the conda packages in `specs`, installing them if absent.

    `wheels` are pip requirements to install beside them, for which `specs` must include pip.
    """
    prefix = _get_prefix(specs, wheels)
    if not is_installed(specs, wheels):
        # The user that runs PostgreSQL must be able to read these files, regardless of root's
        # umask.
        umask = os.umask(0o022)
        try:
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{prefix}.lock"):
                if not is_installed(specs, wheels):
                    shutil.rmtree(prefix, ignore_errors=True)  # Remove any partial installation.
                    _install_packages(specs, prefix)
                    _remove_build_files(prefix)
                    _link_system_certificates(prefix)
                    if wheels:
                        _install_wheels(wheels, prefix)
                    (prefix / _MARKER_FILE).touch()
        finally:
            os.umask(umask)
    return prefix / "bin"


def _get_prefix(specs: Sequence[str], wheels: Sequence[str]) -> Path:
    name = re.sub(r"[^\w.]+", "-", "-".join(specs)).rstrip(".-")
    if wheels:
        name += "-" + hashlib.sha256(" ".join(wheels).encode()).hexdigest()[:12]
    return get_programs_dir() / name


def _install_packages(specs: Sequence[str], prefix: Path) -> None:
    import rattler

    async def download_packages(cache_dir: Path) -> None:
        client = rattler.Client.from_config(rattler.Config.from_toml('tls-root-certs = "system"'))
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(
                cache_dir=cache_dir / "index", client=client, show_progress=True
            ),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        size = sum(record.size or 0 for record in records)
        print(f"Downloading {len(records)} packages, {size / 1e6:.0f} MB", file=sys.stderr)
        await rattler.install(records, prefix, cache_dir=cache_dir / "packages", client=client)

    names = " and ".join(spec.replace("==", "") for spec in specs)
    print(f"Installing {names} from conda-forge into {prefix}", file=sys.stderr)
    try:
        with tempfile.TemporaryDirectory(dir=prefix.parent) as cache_dir:
            asyncio.run(download_packages(Path(cache_dir)))
    except Exception as error:  # Rattler's errors share no base class.
        raise UnavailableError(
            f"Could not install {names} from conda-forge: {error}\n"
            "Check the network (set HTTPS_PROXY behind a proxy) and the free space in "
            f"{prefix.parent}, then run the command again."
        ) from error


def _install_wheels(wheels: Sequence[str], prefix: Path) -> None:
    pip = [str(prefix / "bin" / "python"), "-Im", "pip", "install", "--no-cache-dir"]
    result = subprocess.run(
        [*pip, "--quiet", "--disable-pip-version-check", "--only-binary=:all:", *wheels],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode:
        raise UnavailableError(f"pip could not install into {prefix}: {result.stderr.strip()}")


def _link_system_certificates(prefix: Path) -> None:
    """Make conda-forge's OpenSSL trust the system's certificates, such as a proxy's."""
    system_bundle = Path(ssl.get_default_verify_paths().openssl_cafile)
    bundle = prefix / "ssl" / "cert.pem"
    if system_bundle.is_file() and bundle.exists():
        bundle.unlink()
        bundle.symlink_to(system_bundle.resolve())


def _remove_build_files(prefix: Path) -> None:
    """Remove headers and static libraries, since nothing is compiled against `prefix`."""
    shutil.rmtree(prefix / "include", ignore_errors=True)
    for archive in prefix.glob("lib/*.a"):
        archive.unlink()
