"""`causalgrid init`: a study folder with a commented config and its data."""

import os
from pathlib import Path

from causalgrid.atomic import write_json, write_text
from causalgrid.bundle import DEFAULT_CONFIG
from causalgrid.config.schema import study_schema
from causalgrid.errors import CausalgridError


def create_study(folder: Path, example: str, source: str | None = None) -> Path:
    """Write the study, and return the path of its config. Nothing that is there is replaced."""
    config, data, schema = (folder / name for name in ("config.yaml", "data", "schema.json"))
    if taken := [path for path in (config, data, schema) if os.path.lexists(path)]:
        raise CausalgridError(f"{taken[0]} is already there. Give a new folder.")
    try:
        if example == "iraq":
            from causalgrid.simulate.iraq import SOURCE, write_iraq_data

            write_iraq_data(data, source or SOURCE)
        else:
            from causalgrid.simulate.default_study import write_default_data

            write_default_data(data)
    except OSError as error:
        raise CausalgridError(f"{folder}: {error.strerror}. Give another folder.") from None
    template = DEFAULT_CONFIG.with_stem("iraq") if example == "iraq" else DEFAULT_CONFIG
    write_json(schema, study_schema())
    write_text(config, template.read_text(encoding="utf-8"))
    return config
