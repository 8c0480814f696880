"""An install from a Git URL has the version that pyproject.toml gives. A wheel has that of its release."""

import re
from pathlib import Path

from packaging.version import Version

ROOT = Path(__file__).parents[4]


def first_version(file, pattern):
    return Version(re.search(pattern, (ROOT / file).read_text(), re.MULTILINE)[1])


def test_version_is_the_charts_and_the_changelogs():
    sdk = first_version("sdk/python/pyproject.toml", r'^version = "(.*)"')
    assert sdk == first_version("charts/trainyard/Chart.yaml", r"^version: (.*)")
    assert Version(sdk.base_version) == first_version("CHANGELOG.md", r"^## (\S+)")
