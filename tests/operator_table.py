"""The table in docs/operators.md. `make lists` writes it anew."""

import collections
from pathlib import Path

import refs
from refs.core.namespaces import load_deferred
from refs.core.ref import REFS

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
_MARK = "<!-- The rest is generated. -->\n"


def _entry(name, op):
    *path, bare = name.split(".")
    namespace = refs
    for part in path:
        namespace = getattr(namespace, part)
    parameters = op.function.__signature__.parameters
    owners = [namespace] if path else [refs, refs.Tensor]
    in_place = "inplace" in parameters or any(hasattr(x, f"{bare}_") for x in owners)
    return f"`{name}`{'†' if in_place else ''}{'°' if 'out' in parameters else ''}"


def table():
    """Every ref, in a row for the file that defines it."""
    load_deferred()
    rows = collections.defaultdict(list)
    for name, op in sorted(REFS.items()):
        if not name.startswith("_foreach_") and op.body.__module__.startswith("refs."):
            rows[op.body.__module__.replace(".", "/")].append(_entry(name, op))
    lines = ["| Source | Operators |", "|---|---|"]
    for path, entries in sorted(rows.items()):
        listed = " ".join(entries).replace("nn.functional.", "F.")
        lines.append(f"| [{path.removeprefix('refs/')}](../{path}.py) | {listed} |")
    return "\n".join(lines) + "\n"


def current_page():
    """The page, with the table that the code gives."""
    return PAGE.read_text("utf-8").partition(_MARK)[0] + _MARK + "\n" + table()


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
