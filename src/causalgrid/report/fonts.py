"""The fonts of the figures."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unicodedata import normalize

import matplotlib as mpl
from matplotlib.font_manager import FontEntry, fontManager

FAMILY, LATIN_FAMILY = "DejaVu Sans", "DejaVu Sans, Latin only"
FILES = {400: "DejaVuSans.ttf", 700: "DejaVuSans-Bold.ttf"}  # by weight
LATIN = [*range(0x20, 0x7F), *range(0xA0, 0x100), ord("\N{MINUS SIGN}"), ord("…")]
# matplotlib's own font has no Chinese, Japanese or Korean.
FONTS_FOR_EAST_ASIA = (
    *("Noto Sans CJK JP", "Noto Sans CJK KR", "NanumGothic", "WenQuanYi Zen Hei"),
    *("Apple SD Gothic Neo", "Hiragino Sans", "Malgun Gothic", "Microsoft YaHei"),
)


@cache
def font_families() -> list[str]:
    """Each character is taken from the first that has it.

    To embed a font, every PDF parses all of it, which for the whole of DejaVu Sans takes as long
    as all the drawing. So its Latin letters come first, as a small font of their own.
    """
    installed = {font.name for font in fontManager.ttflist}
    for weight, name in FILES.items():
        path = Path(mpl.get_cachedir(), f"causalgrid-latin-{mpl.__version__}-{name}")
        if not path.exists():
            _write_latin(Path(mpl.get_data_path(), "fonts/ttf", name), path)
        fontManager.ttflist.append(
            FontEntry(str(path), name=LATIN_FAMILY, weight=weight, size="scalable")
        )
    return [LATIN_FAMILY, FAMILY, *(name for name in FONTS_FOR_EAST_ASIA if name in installed)]


def in_the_small_font(name: str) -> str:
    """A town's name without the accents that would need the whole font.

    >>> in_the_small_font("Al Amārah, Bogotá")
    'Al Amarah, Bogotá'
    """
    letters = (one if ord(one) in LATIN else normalize("NFD", one)[0] for one in name)
    return "".join(letters).translate(dict.fromkeys(range(0x2018, 0x201A), "'"))


def _write_latin(whole: Path, path: Path) -> None:
    from fontTools import subset

    # Its `kern` table spaces the letters as those for layout would.
    options = subset.Options(legacy_kern=True, notdef_outline=True)
    options.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH", "FFTM"]
    subsetter = subset.Subsetter(options)
    subsetter.populate(unicodes=LATIN)
    # Not through `atomic`, by which a run would record it among its results.
    with subset.load_font(whole, options) as font, TemporaryDirectory(dir=path.parent) as folder:
        subsetter.subset(font)
        font.save(draft := Path(folder, path.name))
        draft.replace(path)
