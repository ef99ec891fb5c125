"""Fails if two Rust files import each other, and prints each such pair.

A file imports the file that defines what it names, in a `use` or in a path such as `crate::a::B`.
Re-exports are followed to the definition. A `mod` line is no import by itself, but naming one of
that module's items is. Test code is left out.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

# The supervisor is one state machine, and its files all share its state.
EXEMPT = Path("crates/sump-core/src/supervisor")

TOKEN = re.compile(
    r"""
      //[^\n]* | /\*.*?\*/
    | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes) | [bc]?"(?:\\.|[^"\\])*" | b?'(?:\\.[^']*|[^'\\])'
    | (?P<code> \w+ | :: | \.\. | \S )
    """,
    re.VERBOSE | re.DOTALL,
)
DEFINITIONS = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}
TEST_ONLY = ["#", "[", "cfg", "(", "test", ")", "]"]

RustPath = list[str]


@dataclass(eq=False)
class Module:
    """A module, which is a whole file or an inline `mod` block in one."""

    file: Path
    parent: "Module | None"
    children: dict[str, "Module"] = field(default_factory=dict)
    definitions: set[str] = field(default_factory=set)
    # The names that `use` brings into scope, and the modules that it imports with `*`.
    aliases: dict[str, RustPath] = field(default_factory=dict)
    globs: list[RustPath] = field(default_factory=list)
    references: list[RustPath] = field(default_factory=list)

    def root(self) -> "Module":
        return self.parent.root() if self.parent else self


@dataclass
class Item:
    """Anything but a module, with the module that defines it."""

    module: Module


def tokenize(file: Path) -> list[str]:
    """Gives the file's code without its comments and literals."""
    return [match["code"] for match in TOKEN.finditer(file.read_text()) if match["code"]]


def end_of_item(tokens: list[str], start: int) -> int:
    """Gives the position after the item, field or statement that begins at `start`."""
    depth = 0
    for at in range(start, len(tokens)):
        depth += (tokens[at] in "([{") - (tokens[at] in ")]}")
        if depth < 0:
            return at
        if depth == 0 and tokens[at] in ";}":
            return at + 1
    return len(tokens)


def use_tree(tokens: list[str]) -> Iterator[tuple[str, RustPath]]:
    """Gives each name and path in the tokens between `use` and `;`."""
    prefixes: list[RustPath] = [[]]
    path: RustPath = []
    for token in [*tokens, ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = []
        elif token in ",}":
            if path:
                own = path[:-2] if "as" in path else path
                whole = prefixes[-1] + ([] if own == ["self"] and prefixes[-1] else own)
                yield (path[-1] if "as" in path else whole[-1]), whole
            path = []
            if token == "}":
                prefixes.pop()
        elif token != "::":
            path.append(token)


def read_use(module: Module, tokens: list[str]) -> None:
    for name, path in use_tree(tokens):
        if name == "*":
            path = path[:-1]
            module.globs.append(path)
        else:
            module.aliases[name] = path
        module.references.append(path)


def read_child(module: Module, name: str, folder: Path) -> None:
    # A module whose file is named by `#[path]` belongs to another crate, and is checked there.
    for file in (folder / f"{name}.rs", folder / name / "mod.rs"):
        if file.exists():
            module.children[name] = Module(file, module)
            read(module.children[name], tokenize(file), folder / name)


def read(module: Module, tokens: list[str], folder: Path) -> None:
    """Fills `module` from its tokens. The files of its children are in `folder`."""
    at = depth = 0
    while at < len(tokens):
        token, before, end = tokens[at], tokens[at - 1] if at else "", at + 1
        name = tokens[end] if end < len(tokens) else ""
        if token == "#" and tokens[at : at + len(TEST_ONLY)] == TEST_ONLY:
            end = end_of_item(tokens, at)
        elif token == "use" and name != "<":
            end = tokens.index(";", at)
            read_use(module, tokens[at + 1 : end])
        elif token == "mod":
            end = end_of_item(tokens, at)
            if tokens[at + 2] == ";":
                read_child(module, name, folder)
            else:
                module.children[name] = Module(module.file, module)
                read(module.children[name], tokens[at + 3 : end - 1], folder / name)
        elif token in DEFINITIONS and depth == 0 and before != "'":
            module.definitions.add(name)
        elif token.isidentifier() and before not in (".", "fn"):
            while tokens[end : end + 1] == ["::"] and tokens[end + 1].isidentifier():
                end += 2
            path = tokens[at:end:2]
            # A lone name before a colon is a field or a parameter, whatever else has that name.
            if len(path) > 1 or name != ":":
                module.references.append(path)
        depth += (token == "{") - (token == "}")
        at = end


def look_up(module: Module, name: str, is_last: bool, hops: int) -> Module | Item | None:
    """Finds a name in a module. Only the last name of a path can be a function's."""
    if name in module.children and not (is_last and name in module.definitions | {*module.aliases}):
        return module.children[name]
    if name in module.definitions:
        return Item(module)
    if name in module.aliases:
        return resolve(module, module.aliases[name], hops + 1)
    for glob in module.globs:
        source = None if glob[:1] == [name] else resolve(module, glob, hops + 1)
        if isinstance(source, Module) and (found := look_up(source, name, is_last, hops + 1)):
            return found
    return None


def resolve(module: Module, path: RustPath, hops: int = 0) -> Module | Item | None:
    """Follows a path to its definition. It gives `None` for what is outside the crate."""
    # `use name::name` from another crate, and two globs of each other, would go round for ever.
    if hops > 8:
        return None
    found: Module | Item | None = module
    for position, name in enumerate(path, start=1):
        if not isinstance(found, Module):
            break
        if name == "crate":
            found = found.root()
        elif name == "super":
            found = found.parent
        elif name != "self":
            found = look_up(found, name, position == len(path), hops)
    return found


def imports(module: Module) -> Iterator[tuple[Path, Path, str]]:
    """Gives each file at or below `module`, the file that it imports, and the path."""
    for path in module.references:
        found = resolve(module, path)
        if isinstance(found, Item) and found.module.file != module.file:
            yield module.file, found.module.file, "::".join(path)
    for child in module.children.values():
        yield from imports(child)


def main() -> int:
    roots = ["git", "ls-files", "*/src/lib.rs", "*/src/main.rs"]
    edges: dict[tuple[Path, Path], str] = {}
    for root in map(Path, subprocess.check_output(roots, text=True).splitlines()):
        crate = Module(root, None)
        read(crate, tokenize(root), root.parent)
        for user, used, path in imports(crate):
            edges.setdefault((user, used), path)
    pairs = [
        (one, other)
        for one, other in sorted(edges)
        if one < other and (other, one) in edges
        if not (one.is_relative_to(EXEMPT) and other.is_relative_to(EXEMPT))
    ]
    for one, other in pairs:
        print(f"{one} ({edges[one, other]}) <-> {other} ({edges[other, one]})")
    print(f"{len(pairs)} pairs of files import each other, among {len(edges)} imports")
    return 1 if pairs else 0


if __name__ == "__main__":
    sys.exit(main())
