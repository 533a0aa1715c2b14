"""The manual's page of keys, from the models. `make generated` writes it to docs/config.md."""

import json
import re
from collections.abc import Iterator
from typing import Any, get_args

from causalgrid.config import (
    analyses,
    base,
    derived,
    frame,
    graph,
    learners,
    matching,
    rasters,
    robustness,
    variables,
)
from causalgrid.config.study import DerivedVariable, FileVariable, Study

OPENING = """\
<!-- Written by `make generated`. Edit the models in src/causalgrid/config. -->
# Config reference

A study is one YAML file, and paths in it are relative to it. An unknown or repeated key is an
error. Values are read as typed, so `NO` and `01001` stay text, and nothing in the file is run as
code. A list of one item may be written as that item. The `schema.json` that `causalgrid init`
writes gives editors completion. The [tutorial](tutorial.md) builds a config step by step.
"""
# A model's table leaves out the keys that it shares with one of these.
COMMON = base.Source, rasters.RasterFiles, derived.Derived, analyses.Question
CHAPTERS: dict[str, dict[type[base.Section], str]] = {
    "The study": {
        Study: "Top level",
        base.Source: "Any file",
        frame.GridSpec: "grid",
        frame.Time: "time",
        variables.ReadyPanel: "panel",
        variables.PlainTable: "table",
        graph.Graph: "dag",
        robustness.Robustness: "robustness",
    },
    "Variables from files": dict.fromkeys(get_args(FileVariable), "")
    | {rasters.RasterFiles: "Any raster"},
    "Derived variables": {derived.Derived: "Any derived variable"}
    | dict.fromkeys(get_args(DerivedVariable), ""),
    "Analyses": {analyses.Question: "Any analysis"}
    | dict.fromkeys(analyses.MODELS.values(), "")
    | {matching.Match: "match"},
    "Learners": dict.fromkeys(get_args(learners.NamedLearner)[1:], ""),
}
TAGS = "kind", "name"
BOUNDS = {
    "minimum": "from",
    "exclusiveMinimum": "above",
    "maximum": "to",
    "exclusiveMaximum": "below",
}
WORDS = {
    "string": "text",
    "integer": "whole number",
    "boolean": "`true` or `false`",
    "object": "keys",
}


def reference() -> str:
    lines = [OPENING]
    for chapter, models in CHAPTERS.items():
        lines.append(f"## {chapter}\n")
        for model, heading in models.items():
            lines += [*_section(model, heading), ""]
    return "\n".join(lines).replace("\n\n\n", "\n\n")


def _section(model: type[base.Section], heading: str) -> Iterator[str]:
    schema = model.model_json_schema()
    tags = {
        key: schema["properties"][key]
        for key in TAGS
        if "const" in schema["properties"].get(key, ())
    }
    yield (
        "### " + (heading or "".join(f"{key}: {tag['const']}" for key, tag in tags.items())) + "\n"
    )
    if about := schema.get("description") or "".join(
        t.get("description", "") for t in tags.values()
    ):
        yield f"{about}\n"
    shared = (one for one in COMMON if issubclass(model, one) and one is not model)
    skipped = {"kind", *tags, *(key for one in shared for key in one.model_fields)}
    if rows := [*_rows(schema, schema.get("$defs", {}), skipped, "")]:
        yield from ("| key | value | default | meaning |", "| --- | --- | --- | --- |", *rows)


def _rows(schema: Any, known: Any, skipped: set[str], prefix: str) -> Iterator[str]:
    with_tables = {model.__name__ for models in CHAPTERS.values() for model in models}
    for key, about in schema["properties"].items():
        if key in skipped:
            continue
        default = "needed" if key in schema.get("required", ()) else _default(about.get("default"))
        yield f"| `{prefix}{key}` | {_value(about)} | {default} | {about['description']} |"
        # Small groups of keys stand where they are used.
        for name in dict.fromkeys(re.findall(r"#/\$defs/(\w+)", text := json.dumps(about))):
            if name not in with_tables and name != learners.Linear.__name__:
                inner = f"{prefix}{key}.NAME" if "additionalProperties" in text else prefix + key
                shared = {*rasters.RasterFiles.model_fields} - {"path"}
                yield from _rows(known[name], known, shared, f"{inner}.")


def _default(value: Any) -> str:
    value = value.get("name") if isinstance(value, dict) else value
    return "" if value in (None, []) else f"`{json.dumps(value).strip(chr(34))}`"


def _value(about: Any) -> str:
    if choices := about.get("anyOf") or about.get("oneOf"):
        words = [*dict.fromkeys(filter(None, map(_value, choices)))]
        return " or ".join(word for word in words if f"list of {word}" not in words)
    if "enum" in about:
        return ", ".join(f"`{choice}`" for choice in about["enum"])
    kind = about.get("type", "object")
    if kind == "array":
        items = about.get("prefixItems")
        return f"{len(items)} numbers" if items else f"list of {_value(about['items'])}"
    if isinstance(kind, list) or kind == "null":
        return "" if kind == "null" else "text"
    limits = (f"{word} {about[key]:,g}" for key, word in BOUNDS.items() if key in about)
    return " ".join([WORDS.get(kind, kind), *limits])


if __name__ == "__main__":
    print(reference(), end="")
