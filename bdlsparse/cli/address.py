"""The repository's address, which feeds the launch buttons and each notebook's install cell."""

import json
import re
from pathlib import Path
from typing import Any

from ..study.provenance import output_of

_GITHUB_REMOTE = re.compile(r"(?:\w+://)?(?:[^@/]+@)?github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_ASSIGNMENT = re.compile(r'^REPOSITORY = ".*?"', re.MULTILINE)


def repository_address(root: Path, config: dict[str, Any]) -> str:
    """`repository: url:` of _config.yml, or else a GitHub remote without its credentials, or else nothing."""
    if configured := config.get("repository", {}).get("url"):
        return configured
    remote = _GITHUB_REMOTE.fullmatch(output_of("git", "-C", str(root), "remote", "get-url", "origin"))
    return f"https://github.com/{remote[1]}" if remote else ""


def with_address(source: str, address: str) -> str:
    """The source of a notebook or of its install cell, installing from `address`."""
    return _ASSIGNMENT.sub(lambda _: f"REPOSITORY = {json.dumps(address)}", source)


def with_launch_buttons(config: dict[str, Any], address: str) -> dict[str, Any]:
    """Colab opens notebooks only from GitHub, so other addresses get no buttons."""
    if not address.startswith("https://github.com/"):
        return config
    return config | {
        "repository": config["repository"] | {"url": address},
        "launch_buttons": config["launch_buttons"] | {"colab_url": "https://colab.research.google.com"},
        "html": config["html"] | {"use_repository_button": True},
    }
