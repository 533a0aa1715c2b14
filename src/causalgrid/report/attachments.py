"""The figures and downloads of the page: inside it, while it stays small enough to mail."""

import re
from base64 import b64encode
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from markupsafe import Markup
from PIL import Image

from causalgrid.report.style import DOTS_PER_INCH, WIDTH

MOST_BYTES = 14_000_000
TYPES = {
    ".png": "image/png",
    ".pdf": "application/pdf",
    ".csv": "text/csv;charset=utf-8",
    ".tex": "application/x-tex",
    ".json": "application/json",
}
# What goes into the page first. The rest is linked to its file beside the page.
ORDER = "answer", ".csv", ".json", "open", "folded", ".tex", ".pdf"
PIXELS_PER_INCH = 100  # on the page


class Figure(NamedTuple):
    stem: str
    width: int
    height: int
    has_halves: bool


class Attachments:
    """A file is known by its stem: its path from the page, with no suffix."""

    def __init__(self, folder: Path, files: list[Path]) -> None:
        self.folder, self.known = folder, set(files)
        self.wanted: list[tuple[str, str]] = []  # each file, and its place in ORDER

    def figure(self, png: Path) -> Figure:
        with Image.open(png) as image:
            inches = [pixels / DOTS_PER_INCH for pixels in image.size]
        width, height = (round(PIXELS_PER_INCH * side) for side in inches)
        return Figure(self.stem(png), width, height, inches[0] == WIDTH)

    def stem(self, path: Path) -> str:
        return path.relative_to(self.folder).with_suffix("").as_posix()

    def has(self, file: str) -> bool:
        return self.folder / file in self.known

    def address(self, file: str, kind: str = "") -> Markup:
        """A stand-in, which no escaped text can hold, until `filled_in` decides."""
        self.wanted.append((file, kind or Path(file).suffix))
        return Markup(f"<@{len(self.wanted) - 1}>")

    def filled_in(self, page: str) -> str:
        addresses = [quote(file) for file, _ in self.wanted]
        room = MOST_BYTES - len(page.encode()) - sum(map(len, addresses))
        is_whole = True
        for at, (file, _) in sorted(enumerate(self.wanted), key=lambda w: ORDER.index(w[1][1])):
            path = self.folder / file
            if (size := 4 * path.stat().st_size // 3 + 40) > room:
                is_whole = False
                continue
            addresses[at], room = inline(path.read_bytes(), path.suffix), room - size
        page = re.sub(r"<@linked>(.*?)</@linked>", "" if is_whole else r"\1", page, flags=re.S)
        return re.sub(r"<@(\d+)>", lambda found: addresses[int(found[1])], page)


def inline(content: bytes, suffix: str) -> str:
    return f"data:{TYPES[suffix]};base64,{b64encode(content).decode()}"


def download_name(file: str) -> str:
    """
    >>> download_name("analyses/main/figures/ladder.png"), download_name("tables/ledger.csv")
    ('main-ladder.png', 'ledger.csv')
    """
    *folders, name = file.split("/")
    return "-".join([*folders[1:-1], name])
