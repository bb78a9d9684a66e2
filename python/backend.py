"""Builds the wheel with maturin. That takes the binary of one crate, so the other command is added as data first."""

import json
import shutil
import subprocess
from pathlib import Path

import maturin

HERE = Path(__file__).parent


def build_wheel(
    wheel_directory: str, config_settings: dict[str, str] | None = None, metadata_directory: str | None = None
) -> str:
    # With `--workspace` it shares its dependencies with `brimful-sql`, so they are compiled once.
    build = "cargo build --release --locked --workspace --bin brimful --message-format json-render-diagnostics"
    messages = subprocess.run(build.split(), cwd=HERE.parent, check=True, stdout=subprocess.PIPE).stdout
    (command,) = filter(None, (json.loads(line).get("executable") for line in messages.splitlines()))
    scripts = HERE / "data/scripts"
    scripts.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy(command, scripts)
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))
    finally:
        shutil.rmtree(scripts.parent)
