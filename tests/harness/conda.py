"""The programs that tests/conda.mk installs."""

from pathlib import Path

import pytest

from .host import BUILD


def conda_program(environment: str, name: str) -> Path:
    path = BUILD / "conda" / environment / "bin" / name
    if not path.exists():
        pytest.skip(f"{environment} comes from conda-forge, and there is no micromamba to get it")
    return path
