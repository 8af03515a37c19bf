"""Which code and which machine produced a result."""

import functools
import platform
import re
import subprocess
from pathlib import Path

import torch

from ..version import __version__


def output_of(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=False).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""


@functools.cache
def code_version() -> str:
    """The package's version and, in a checkout, its commit."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return __version__
    commit = output_of("git", "-C", str(root), "rev-parse", "--short=8", "HEAD")
    edited = output_of("git", "-C", str(root), "status", "--porcelain", "--", "bdlsparse/*.py")
    return f"{__version__}+{commit}{'.edited' if edited else ''}" if commit else __version__


@functools.cache
def hardware(device: str = "cpu") -> str:
    """The kind of processor or GPU, with nothing that identifies the machine."""
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_name(device)
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    name = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "")
    if platform.system() == "Darwin":
        name = output_of("sysctl", "-n", "machdep.cpu.brand_string")
    return f"{name or platform.processor() or platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"


def device_of(description: str) -> str:
    """The kind of device that `hardware` described so. Only a processor ends with its instruction set."""
    return "cpu" if re.search(r"\([A-Z0-9 ]+\)$", description) else "cuda"
