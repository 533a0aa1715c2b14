"""dagitty's text for a graph, as its web editor exports it and as people type it."""

import re
from dataclasses import dataclass, field
from itertools import product
from typing import NoReturn

from causalgrid.errors import CausalgridError, suggestion

Edge = tuple[str, str]

TOKEN = re.compile(
    r"""(?P<blank>[\s\ufeff]+|\#[^\n]*) | (?P<quoted>"(?:[^"\\]|\\.)*")
    | (?P<mark><->|->|<-|[{}\[\]=;,]) | (?P<word>[\w.]+) | (?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
ARROWS = "->", "<-", "<->"
ROLES = {
    "latent": ("latent", "unobserved", "l", "u"),
    "exposure": ("exposure", "source", "e"),
    "outcome": ("outcome", "target", "o"),
    "adjusted": ("adjusted", "a"),
}
ANSWERS = dict.fromkeys(("1", "true", "yes"), True) | dict.fromkeys(("0", "false", "no"), False)
DEEPEST = 50


@dataclass
class Text:
    """What the text says, before it is known to be a DAG."""

    nodes: dict[str, None] = field(default_factory=dict)  # in order of appearance
    edges: list[Edge] = field(default_factory=list)
    confounded: list[Edge] = field(default_factory=list)
    roles: dict[str, list[str]] = field(default_factory=lambda: {role: [] for role in ROLES})
    positions: dict[str, tuple[float, float]] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = []
        for node in self.nodes:
            marks = [role for role, members in self.roles.items() if node in members]
            if node in self.positions:
                marks.append('pos="{!r},{!r}"'.format(*self.positions[node]))
            lines.append(f"{_quoted(node)} [{','.join(marks)}]" if marks else _quoted(node))
        for arrow, edges in (("->", self.edges), ("<->", self.confounded)):
            lines += [f"{_quoted(a)} {arrow} {_quoted(b)}" for a, b in edges]
        return "\n".join(["dag {", *lines, "}"])


def parse(text: str) -> Text:
    return _Parser(text).graph()


def _quoted(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z0-9_.]+", name)
    return name if is_plain else '"' + re.sub(r'(["\\])', r"\\\1", name) + '"'


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.found, self.at = text, Text(), 0
        self.tokens = [token for token in TOKEN.finditer(text) if token.lastgroup != "blank"]

    def graph(self) -> Text:
        ahead = [token[0] for token in self.tokens[:3]]
        if "{" in ahead and ahead[0].lower() in ("pdag", "mag", "pag", "graph"):
            self._fail(f"this is a {ahead[0]}, in which not every direction is known. Give a dag")
        if "{" in ahead and ahead[0].lower() in ("dag", "digraph"):
            self.at = ahead.index("{")
            self._group(0)
        else:
            self._statements(0)
        if self._next():
            self._fail(f"{self._next()!r} is not expected here. Check the braces")
        if not self.found.nodes:
            self._fail("there are no nodes. Write such as dag { X -> Y }")
        return self.found

    def _statements(self, depth: int) -> list[str]:
        nodes: list[str] = []
        while self._next() not in ("", "}"):
            if self._take(";") or self._take(","):
                continue
            if self._next(1) == "=":  # of the whole graph, such as its bounding box
                self._name(), self._take("="), self._name()
                continue
            nodes += (left := self._operand(depth))
            is_edge = self._next() in ARROWS
            while (arrow := self._next()) in ARROWS:
                self.at += 1
                nodes += (right := self._operand(depth))
                pairs = product(right, left) if arrow == "<-" else product(left, right)
                (self.found.confounded if arrow == "<->" else self.found.edges).extend(pairs)
                left = right
            if self._take("["):
                self._attributes(left, is_edge)
        return nodes

    def _operand(self, depth: int) -> list[str]:
        if self._next() == "{":
            return self._group(depth + 1)
        self.found.nodes[name := self._name()] = None
        return [name]

    def _group(self, depth: int) -> list[str]:
        if depth > DEEPEST:
            self._fail("the braces are nested too deeply")
        self._take("{")
        nodes = self._statements(depth)
        if not self._take("}"):
            self._fail("a closing } is missing")
        return list(dict.fromkeys(nodes))

    def _attributes(self, nodes: list[str], is_edge: bool) -> None:
        while not self._take("]"):
            if self._take(",") or self._take(";"):
                continue
            start, key = self.at, self._name("an attribute, or ]").lower()
            value = self._name() if self._take("=") else None
            role = next((role for role, words in ROLES.items() if key in words), None)
            role = "latent" if key == "observed" else role  # as DoWhy marks its nodes
            if role and is_edge:
                self._fail(f"[{key}] follows an edge. Give the node a line of its own", start)
            if role:
                if (answer := ANSWERS.get((value or "yes").lower())) is None:
                    self._fail(f"{key} is yes or no, and not {value!r}", start)
                self.found.roles[role] += nodes if answer != (key == "observed") else []
            elif key == "pos" and not is_edge:
                self.found.positions |= dict.fromkeys(nodes, self._position(value or "", start))
            elif key in ("selected", "s"):
                self._fail("selection on a node is not supported", start)
            elif value is None:
                self._fail(f"there is no attribute {key!r}. {suggestion(key, ROLES)[:-1]}", start)

    def _position(self, value: str, start: int) -> tuple[float, float]:
        number = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*"
        if not (found := re.fullmatch(f"{number},{number}", value)):
            self._fail('a position is two numbers, as in pos="0.5,-1"', start)
        return float(found[1]), float(found[2])

    def _name(self, wanted: str = "a name") -> str:
        kind = self.tokens[self.at].lastgroup if self._next() else None
        if kind == "stray" or self._next() == '""':
            hints = {'"': "a closing quote is missing", '""': "a name is empty"}
            usual = 'Arrows are ->, <- and <->; put a name with other signs in "quotes"'
            self._fail(hints.get(self._next(), f"{self._next()!r} is not expected. {usual}"))
        if kind not in ("word", "quoted"):
            self._fail(f"{wanted} is expected here")
        name, self.at = self._next(), self.at + 1
        return re.sub(r'\\(["\\])', r"\1", name[1:-1]) if kind == "quoted" else name

    def _next(self, ahead: int = 0) -> str:
        return self.tokens[self.at + ahead][0] if self.at + ahead < len(self.tokens) else ""

    def _take(self, mark: str) -> bool:
        is_there = self._next() == mark
        self.at += is_there
        return is_there

    def _fail(self, problem: str, token: int | None = None) -> NoReturn:
        token = self.at if token is None else token
        place = self.tokens[token].start() if token < len(self.tokens) else len(self.text.rstrip())
        *earlier, before = self.text[:place].split("\n")
        after = self.text[place:].partition("\n")[0]
        excerpt = f"{before[-40:]}{after[:30]}".replace("\t", " ").rstrip()
        end = "?" if "Did you mean" in problem else "."
        raise CausalgridError(
            f"line {len(earlier) + 1}, column {len(before) + 1}: {problem}{end}\n"
            f"{excerpt}\n{' ' * len(before[-40:])}^"
        )
