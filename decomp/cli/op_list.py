"""Reading a list of ops that a person typed."""

import re
from pathlib import Path

from decomp.aten.naming import AtenName, names_in
from decomp.cli.console import UsageError
from decomp.lowering.targets import TARGETS
from decomp.names import NAMESPACES, all_names, find, suggestion
from prims.core import Op

_COMMENT = re.compile(r"#.*|//.*")
_SEPARATORS = re.compile(r"[\s,;\"'\ufeff]+")
_PREFIX = re.compile(r"(torch\.(ops\.|_refs\.|tensor\.)?|refs\.)?(aten\.)?", re.IGNORECASE)
_MOST_BYTES = 2**20


def read_ops(path: Path) -> set[Op | AtenName]:
    """The ops that a file names. Commas or white space part them, and `#` starts a comment."""
    try:
        with path.open("rb") as file:
            text = file.read(_MOST_BYTES + 1).decode("utf-8", errors="replace")
    except OSError as error:
        raise UsageError(
            f"cannot read {path}: {error.strerror}. "
            f"--supported takes {', '.join(TARGETS)} or a file."
        ) from None
    if "\0" in text or len(text) > _MOST_BYTES:
        raise UsageError(f"{path} is not a list of ops: expected UTF-8 text of at most 1 MiB.")
    by_lower_case = {name.lower(): name for name in all_names()}
    found: set[Op | AtenName] = set()
    unknown: dict[str, int] = {}
    for number, line in enumerate(text.splitlines(), 1):
        for word in filter(None, _SEPARATORS.split(_COMMENT.sub("", line))):
            if op := next(iter(names_in(word)), None) or _op_named(word, by_lower_case):
                found.add(op)
            else:
                unknown.setdefault(word, number)
    if unknown:
        (word, number), *others = unknown.items()
        more = ", ".join(f"{word[:60]!r} (line {number})" for word, number in others[:10])
        raise UsageError(
            f"{path}, line {number}: unknown op {word[:60]!r}. {suggestion(word)}"
            + (f" {len(others)} more unknown: {more}." if others else "")
        )
    if not found:
        raise UsageError(f"{path} names no op. List one or more, such as prims.add.")
    return found


def _op_named(word: str, by_lower_case: dict[str, str]) -> Op | None:
    """The op that `word` names in any letter case, and with any of PyTorch's prefixes."""
    dotted = word.replace("::", ".")
    name = _PREFIX.sub("", dotted, count=1)
    spellings = [name, re.sub(r"^[Ff]\.", "nn.functional.", name)]
    if re.search(r"\b(aten|ops)\.", dotted, re.IGNORECASE):
        # PyTorch's own name ends in an overload, and may be that of a private form of the op.
        packet = re.sub(r"^(prims\.\w+|\w+)\.\w+$", r"\1", name, flags=re.IGNORECASE)
        public = re.sub(r"^_?(native_)?", "", packet, flags=re.IGNORECASE)
        spellings += [packet, public, re.sub(r"(?i)^(special|linalg|fft)_", r"\1.", public)]
    spellings.append(re.sub(r"(?i)\.default$", "", name))
    for spelling in spellings:
        lowered = spelling.lower()
        cased = (by_lower_case.get(namespace + lowered, "") for namespace in NAMESPACES)
        if op := find(spelling) or find(lowered) or find(next(filter(None, cased), "")):
            return op
    return None
