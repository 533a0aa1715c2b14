"""What all sections of a config share: strict keys, names, and where files are."""

import os
import re
from dataclasses import dataclass
from glob import glob
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlparse

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    InstanceOf,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import core_schema

from causalgrid.config.sidecars import SIDECARS
from causalgrid.errors import CausalgridError, suggestion

LONGEST_PATH, LONGEST_NAME = 4000, 255


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key in given:
            if key not in fields:
                known = (name for name, field in fields.items() if not field.exclude)
                raise ValueError(f"unknown key {key!r}. {suggestion(key, known)}")
        # A key with nothing after it is as good as absent.
        return {key: value for key, value in given.items() if value is not None}


class _OrOneItem:
    """Marks a list that may also be written as its only item."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return core_schema.no_info_before_validator_function(
            lambda given: given if isinstance(given, list) else [given], handler(source)
        )

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        many = handler(schema)
        return {"anyOf": [many["items"], many]}


Item = TypeVar("Item")
OneOrMany = Annotated[list[Item], _OrOneItem()]


def _usable_name(name: str) -> str:
    # Names become file names and NetCDF names.
    if not re.fullmatch(r"\w[\w.-]{0,63}(?<!\.)", name):
        raise ValueError(f"{name!r} cannot be a name. Use letters, digits, '_' and '-' only.")
    return name


def _beside_config(path: str, info: ValidationInfo) -> str:
    if (
        not path.strip()
        or len(path) > LONGEST_PATH
        or max(map(len, path.split("/"))) > LONGEST_NAME
    ):
        raise ValueError(f"this cannot be a path: {path!r}.")
    # pathlib's would fail on a name such as ~draft.csv.
    return str(Path((info.context or {}).get("folder", ""), os.path.expanduser(path)))  # noqa: PTH111


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is no encoding. Use such as cp1252 or utf-16.") from None
    return name


Name = Annotated[str, AfterValidator(_usable_name)]
Location = Annotated[str, AfterValidator(_beside_config)]
# The loader leaves every value as it was typed, so 01001 and NO stay text.
Text = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]


@dataclass(frozen=True, eq=False, repr=False)
class InMemory:
    """A frame, shapes or an array in place of a file. No YAML can make one."""

    value: Any

    @property
    def name(self) -> str:
        """What a message calls it, where it would give a file's name."""
        return f"the {type(self.value).__name__}"

    def __repr__(self) -> str:
        return f"a {type(self.value).__name__}"


Input = Path | InMemory


class Source(Section):
    """`region`, `panel`, `table`, every variable from files, and its `mask`, `weights` or `minimum`
    take these keys. The first three may also be written as a path alone.
    """

    path: OneOrMany[Location] | None = None
    """A file, a list of files or a glob, relative to the config."""
    data: SkipJsonSchema[OneOrMany[InstanceOf[InMemory]] | None] = Field(None, exclude=True)
    """In place of `path`, for `build_panel` on a dict."""
    url: Annotated[str, Field(pattern="^https?://")] | None = None
    """In place of `path`: a file to download once."""
    sha256: Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")] | None = None
    """The checksum of the file at `url`."""
    crs: Text | None = None
    """The CRS of the coordinates, where the file does not say or is wrong."""
    layer: Text | None = None
    """The layer, sheet or zipped file to read, where there is a choice."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    """That of a text table or a Shapefile, if it is not UTF-8: `cp1252`, `latin-1`, `utf-16`..."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a table, where numbers such as 1,234 leave it open."""

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: Any) -> Any:
        if isinstance(given, InMemory):
            return {"data": given}
        return {"path": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _path_or_url(self) -> Self:
        if self.data and (self.path or self.url):
            raise ValueError("'data' stands in for 'path' and 'url'. Give only one of them.")
        if not self.data and bool(self.path) == bool(self.url):
            raise ValueError("give either 'path', or 'url' with 'sha256'.")
        if bool(self.url) != bool(self.sha256):
            raise ValueError("'url' and 'sha256' go together, so that the data cannot change.")
        return self

    def sources(self) -> list["Source"]:
        """This source, and any that it holds."""
        return [self]

    def files(self) -> list[Path]:
        """The files, each once and in order. A `url` is downloaded if it has not been yet."""
        if self.url:
            return [_downloaded(self.url, str(self.sha256).lower())]
        found = [file for pattern in self.path or [] for file in _matches(Path(pattern))]
        return list({file.resolve(): file for file in found}.values())

    def inputs(self) -> list[Input]:
        """What there is to read: the objects in `data`, or else the files."""
        return [*(self.data or self.files())]

    def only_input(self) -> Input:
        first, *others = self.inputs()
        if others:
            raise CausalgridError(f"one input is needed here, but {1 + len(others)} are named.")
        return first


def _matches(pattern: Path) -> list[Path]:
    if pattern.exists():
        return [pattern]
    # The folders that exist are taken as they are, even with brackets in their names.
    folder = next(parent for parent in pattern.parents if parent.is_dir())
    rest = pattern.relative_to(folder)
    names = sorted(glob(str(rest), root_dir=folder, recursive=True))  # noqa: PTH207
    if files := [folder / name for name in names if not name.endswith(SIDECARS)]:
        return files
    beside = sorted(entry.name for entry in folder.iterdir() if not entry.name.startswith("."))
    raise CausalgridError(
        f"no file at {pattern}. Paths are relative to the config. "
        f"{suggestion(rest.parts[0], beside) if beside else ''}".strip()
    )


def _downloaded(url: str, sha256: str) -> Path:
    from causalgrid.config.downloads import download

    return download(url, sha256, PurePosixPath(urlparse(url).path).name or "download")


Model = TypeVar("Model", bound=Section)


def validated(model: type[Model], keys: Any, where: str = "") -> Model:
    """From the arguments of a Python function."""
    try:
        return model.model_validate(keys)
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        place = ".".join(filter(None, [where, *map(str, first["loc"][:1])]))
        raise CausalgridError(f"{place}: {message}" if place else message) from None
