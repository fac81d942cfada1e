"""Reads a crate's production modules, and finds which of them each one uses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

TOKEN = re.compile(
    r"""
      (?P<comment> /\* )
    | (?P<ignored> \s+ | //[^\n]* )
    | (?P<literal> [bc]?r(?P<fence>\#*)".*?"(?P=fence)
                 | [bc]?"(?:\\.|[^"\\])*"
                 | b?'(?:\\.[^']*|[^'\\])' )
    | (?:r\#)?\w+ | :: | .
    """,
    re.VERBOSE | re.DOTALL,
)
COMMENT_MARK = re.compile(r"/\*|\*/")
CLOSERS = {"(": ")", "[": "]", "{": "}"}
ITEM_KEYWORDS = {"const", "enum", "fn", "static", "struct", "trait", "type"}

Segments = tuple[str, ...]


class Token(NamedTuple):
    text: str
    line: int


class Mention(NamedTuple):
    """A path as the source spells it."""

    segments: Segments
    line: int


@dataclass(eq=False)
class Module:
    name: str
    file: Path
    # Where the files of its children lie.
    directory: Path
    parent: "Module | None" = None
    children: dict[str, "Module"] = field(default_factory=dict)
    items: set[str] = field(default_factory=set)
    imports: dict[str, Segments] = field(default_factory=dict)
    globs: list[Segments] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)

    @property
    def is_folder(self) -> bool:
        return any(child.file != self.file for child in self.children.values())

    @property
    def lineage(self) -> list["Module"]:
        """From the crate's root down to this module."""
        return [*self.parent.lineage, self] if self.parent else [self]

    def walk(self) -> Iterator["Module"]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def uses(self) -> Iterator[tuple["Module", Mention]]:
        """Each module of the crate that a path here leads to, or is re-exported by."""
        for mention in self.mentions:
            for module in follow(self, mention.segments, frozenset()).visited:
                yield module, mention


def read_crate(root: Path) -> Module:
    """`root` is the crate's lib.rs or main.rs."""
    crate = Module("crate", root, root.parent)
    Parser(root).read_into(crate)
    return crate


def tokenize(source: str) -> Iterator[Token]:
    at = 0
    line = 1
    while match := TOKEN.match(source, at):
        end = comment_end(source, at) if match["comment"] else match.end()
        if not match["comment"] and not match["ignored"]:
            yield Token(match[0] if match["literal"] else match[0].removeprefix("r#"), line)
        line += source.count("\n", at, end)
        at = end


def comment_end(source: str, start: int) -> int:
    """Rust's block comments nest."""
    depth = 0
    for mark in COMMENT_MARK.finditer(source, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return len(source)


class Parser:
    def __init__(self, file: Path) -> None:
        self.tokens = list(tokenize(file.read_text(encoding="utf-8")))
        self.at = 0

    def read_into(self, module: Module) -> None:
        """Reads to the end of the file, or of the inline module."""
        depth = 0
        while self.peek():
            if self.take("#"):
                self.attribute(module)
            elif self.take("pub"):
                if self.peek() == "(" and self.peek(1) in ("crate", "super", "self", "in"):
                    self.group()
            elif self.peek() == "mod" and self.peek(2) in (";", "{"):
                self.child(module)
            elif self.peek() == "use" and self.peek(1) != "<":
                self.next()
                self.use_tree(module, ())
            elif self.peek() in ITEM_KEYWORDS and self.peek(1) not in ITEM_KEYWORDS:
                self.next()
                if depth == 0:
                    module.items.add(self.peek())
            elif self.peek().isidentifier():
                self.inline_path(module)
            elif self.take("{"):
                depth += 1
            elif self.take("}"):
                if depth == 0:
                    return
                depth -= 1
            else:
                self.next()

    def attribute(self, module: Module) -> None:
        if self.peek() != "[":
            return
        start = self.at
        text = "".join(self.group())
        if re.match(r"\[cfg\((all\()?test[,)]", text):
            self.skip_item()
        elif text.startswith("[path="):
            raise ValueError(f"{module.file}: a module with #[path] cannot be followed")
        else:
            # An attribute may hold paths too.
            self.at = start

    def skip_item(self) -> None:
        """An item, a statement, a field or a match arm."""
        is_item = False
        while self.peek() not in ("", *CLOSERS.values()):
            is_item |= self.peek() in ITEM_KEYWORDS or self.peek() in ("impl", "let")
            if self.peek() in CLOSERS:
                if self.group()[0] == "{":
                    return
            elif self.take(";") or (not is_item and self.take(",")):
                return
            else:
                self.next()

    def child(self, parent: Module) -> None:
        self.take("mod")
        name = self.next()
        child = Module(name, parent.file, parent.directory / name, parent)
        parent.children[name] = child
        if self.take("{"):
            self.read_into(child)
            return
        beside = parent.directory / f"{name}.rs"
        child.file = beside if beside.exists() else child.directory / "mod.rs"
        Parser(child.file).read_into(child)

    def use_tree(self, module: Module, prefix: Segments) -> None:
        line = self.tokens[self.at].line
        segments = prefix + self.segments()
        self.take("::")
        if self.take("{"):
            while not self.take("}"):
                self.use_tree(module, segments)
                self.take(",")
            return
        if self.take("*"):
            module.globs.append(segments)
        elif segments == prefix:
            raise ValueError(f"{module.file}:{line}: this `use` cannot be read")
        else:
            if segments[-1] == "self":
                segments = segments[:-1]
            name = self.next() if self.take("as") else segments[-1]
            module.imports[name] = segments
        module.mentions.append(Mention(segments, line))

    def inline_path(self, module: Module) -> None:
        line = self.tokens[self.at].line
        is_member = self.at > 0 and self.peek(-1) in (".", "::") and self.peek(-2) != "."
        segments = self.segments()
        # A lone name is news only where a glob may have brought it in.
        if not is_member and (len(segments) > 1 or module.globs):
            module.mentions.append(Mention(segments, line))

    def segments(self) -> Segments:
        # An empty first segment is a leading `::`, which names another crate.
        segments = [""] if self.peek() == "::" else []
        if self.peek().isidentifier():
            segments.append(self.next())
        while self.peek() == "::" and self.peek(1).isidentifier():
            self.next()
            segments.append(self.next())
        return tuple(segments)

    def group(self) -> list[str]:
        """From an opening bracket to its partner."""
        texts = [self.next()]
        while self.peek() not in ("", CLOSERS[texts[0]]):
            texts += self.group() if self.peek() in CLOSERS else [self.next()]
        return [*texts, self.next()]

    def peek(self, ahead: int = 0) -> str:
        at = self.at + ahead
        return self.tokens[at].text if at < len(self.tokens) else ""

    def next(self) -> str:
        self.at += 1
        return self.peek(-1)

    def take(self, text: str) -> bool:
        found = self.peek() == text
        if found:
            self.next()
        return found


class Trail(NamedTuple):
    """Where a path leads."""

    # The modules that define or re-export what it names.
    visited: list[Module]
    # What it names, if that is a module of this crate.
    module: Module | None


# The names being looked up, so that imports which name each other end.
Pending = frozenset[tuple[Module, str]]


def follow(start: Module, segments: Segments, pending: Pending) -> Trail:
    visited: list[Module] = []
    module = start
    for name in segments:
        step = look_up(module, name, pending)
        if step is None:
            # Another crate, a local name, or an item that a macro defines.
            return Trail([*visited, module], None)
        visited += step.visited
        if step.module is None:
            return Trail(visited, None)
        module = step.module
    return Trail([*visited, module], module)


def look_up(module: Module, name: str, pending: Pending) -> Trail | None:
    keywords = {"crate": module.lineage[0], "super": module.parent, "self": module}
    if named := keywords.get(name) or module.children.get(name):
        return Trail([], named)
    if (module, name) in pending:
        return None
    pending |= {(module, name)}
    if name in module.imports:
        trail = follow(module, module.imports[name], pending)
        return Trail([module, *trail.visited], trail.module)
    if name in module.items:
        return Trail([module], None)
    for glob in module.globs:
        source = follow(module, glob, pending).module
        if source and (found := look_up(source, name, pending)):
            return Trail([module, *found.visited], found.module)
    return None
