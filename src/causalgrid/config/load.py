"""From a YAML file to a study, or to a short list of what is wrong with it."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from causalgrid.config.base import InMemory
from causalgrid.config.study import Study
from causalgrid.errors import CausalgridError, located, suggestion

MOST_FAULTS, LONGEST_MESSAGE = 5, 600
MOST_VALUES, MOST_CHARACTERS = 1_000_000, 5_000_000


class _TextLoader(yaml.SafeLoader):
    """Leaves values as text for the models to convert: YAML would turn NO into False."""

    yaml_implicit_resolvers = {
        first: [(tag, form) for tag, form in resolvers if tag.endswith(("null", "merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    yaml_constructors = {
        tag: constructor
        for tag, constructor in yaml.SafeLoader.yaml_constructors.items()
        if tag is None or tag.endswith((":null", ":str", ":seq", ":map"))
    }

    def construct_document(self, node: yaml.Node) -> Any:
        values, characters = _size(node, {})
        if values > MOST_VALUES or characters > MOST_CHARACTERS:
            raise CausalgridError(
                f"with its aliases, it has over {MOST_VALUES:,} values or {MOST_CHARACTERS:,} "
                "characters. Use fewer aliases, and a glob for a long list of files."
            )
        return super().construct_document(node)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                problem = "a key must be plain text"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            if key.value in seen:
                problem = f"{key.value!r} is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return node


def _size(node: yaml.Node, known: dict[yaml.Node, tuple[int, int]]) -> tuple[int, int]:
    """Its values and characters, with each alias written out."""
    if isinstance(node, yaml.ScalarNode):
        return 1, len(node.value)
    if node not in known:
        is_mapping = isinstance(node, yaml.MappingNode)
        sizes = [_size(one, known) for one in (chain(*node.value) if is_mapping else node.value)]
        known[node] = 1 + sum(size[0] for size in sizes), sum(size[1] for size in sizes)
    return known[node]


def load_study(path: Path | str, inputs_exist: bool = True) -> Study:
    """Read and validate a config, and see that its files are there, unless they are made later."""
    path = Path(path)
    with located(path):
        return study_of(_parse(path), path.absolute().parent, inputs_exist)


def study_of(content: dict[str, Any], folder: Path, inputs_exist: bool = True) -> Study:
    """From a config's keys, whose paths are relative to `folder`."""
    try:
        study = Study.model_validate(content, context={"folder": folder})
    except ValidationError as error:
        raise CausalgridError(described(error)) from None
    for key, sources in study.sources().items() if inputs_exist else ():
        with located(key):
            for source in sources:
                source.files()
    return study


def _parse(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise CausalgridError(
            f"{error.strerror}. Give a study's config.yaml; `causalgrid init DIR` makes one."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise CausalgridError(
            f"{line}{error.problem}. Indent with spaces, and put text that holds ':' or starts "
            "with '*' or '%' in 'single quotes'."
        ) from None
    except RecursionError:
        raise CausalgridError("its values are nested without end. Check the brackets.") from None
    except yaml.YAMLError:
        raise CausalgridError("this is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(content, dict):
        raise CausalgridError("there are no keys here. `causalgrid init DIR` writes an example.")
    return content


def described(error: ValidationError) -> str:
    faults = dict.fromkeys(_describe(fault) for fault in error.errors())
    return "\n".join(list(faults)[:MOST_FAULTS])


def _describe(fault: Any) -> str:
    place = list(fault["loc"])
    if place[:1] == ["variables"] and len(place) > 2:
        del place[2]  # the variable's kind
    where = ".".join(
        str(part) for part in place if not re.fullmatch(r"<\w+>|\[key\]|\d", str(part))
    )
    context, given = fault.get("ctx", {}), fault["input"]
    match fault["type"]:
        case "value_error":
            message = str(context["error"])
        case "missing" if isinstance(given, list):
            message = f"has {len(given)} items, which is too few."
        case "missing":
            message = "is needed. Add it."
        case "is_instance_of":
            message = (
                "takes a DataFrame, shapes or a DataArray, in a dict given to build_panel. "
                "For a file, use 'path'."
            )
        case "string_type" if isinstance(given, InMemory):
            message = f"takes text, but has {given!r}. Give that under 'data'."
        case "union_tag_not_found":
            message = "needs a 'kind', such as events, raster or distance."
        case "union_tag_invalid":
            kind, kinds = context["tag"].strip("<>"), re.findall(r"\w+", context["expected_tags"])
            message = f"there is no kind {kind!r}. {suggestion(kind, kinds)}"
        case "model_type" | "dict_type" | "model_attributes_type":
            message = f"needs keys and values, such as {{key: value}}, but has {given!r}."
        case _:
            expected = fault["msg"].partition(", unable")[0].removeprefix("Input ")
            message = f"{expected}, but is {given!r}."
    return (f"{where}: {message}" if where else message)[:LONGEST_MESSAGE]
