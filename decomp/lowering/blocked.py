"""Why a graph cannot be lowered, and what would let it be."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from decomp.lowering.targets import Target, dtypes_of
from decomp.names import displayed
from prims import dtypes
from prims.graph import Node
from prims.prim import Prim


@dataclass(eq=False)
class Blocked:
    """A call that is not supported, and that no rule takes to supported ops."""

    node: Node
    #: For each rule that applies, the calls in it that are blocked too. They may lead back here.
    rules: list[list[Blocked]] = field(default_factory=list)
    #: Why each of the user's rules for it failed, in a sentence.
    passed_over: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The name of the op."""
        return self.node.op.name


class LoweringError(RuntimeError):
    """A graph needs ops that are neither supported nor decomposed into supported ones.

    Attributes:
        missing: the names of the blocked ops. With them all, the graph would lower.
        chains: for each, the module and the ops that led to it, outermost first and itself last.
        unblocking: the names of a small set of ops that would do as well as all the missing ones.
    """

    def __init__(
        self,
        message: str,
        chains: Mapping[str, tuple[str, ...]] | None = None,
        unblocking: Iterable[str] = (),
    ) -> None:
        super().__init__(message)
        self.chains = dict(chains or {})
        self.missing, self.unblocking = frozenset(self.chains), frozenset(unblocking)


def reachable(roots: Iterable[Blocked]) -> list[Blocked]:
    """`roots`, and the blocked calls that their rules lead to."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for call in found:
        fresh = dict.fromkeys(x for rule in call.rules for x in rule if x not in seen)
        seen.update(fresh)
        found += fresh
    return found


def _solved(calls: Sequence[Blocked], added: Collection[str]) -> dict[Blocked, list[Blocked]]:
    """The calls that the `added` ops would unblock, each with the calls of the rule that does."""
    solved: dict[Blocked, list[Blocked]] = {call: [] for call in calls if call.name in added}
    while True:
        before = len(solved)
        for call in reversed(calls):
            if call not in solved:
                ready = (rule for rule in call.rules if all(x in solved for x in rule))
                if (rule := next(ready, None)) is not None:
                    solved[call] = rule
        if len(solved) == before:
            return solved


def _minimal_subset(
    roots: Collection[Blocked], calls: Sequence[Blocked], names: list[str]
) -> set[str]:
    """A minimal subset of `names` that still unblocks the roots, found by dropping each in turn."""
    kept = set(names)
    for name in names:
        if _solved(calls, kept - {name}).keys() >= set(roots):
            kept.remove(name)
    return kept


def explain(blocked: Sequence[tuple[Node, Blocked]], target: Target) -> LoweringError:
    """The error for the nodes of a graph that are `blocked`."""
    origins = {call: node.origin for node, call in reversed(blocked)}
    calls = reachable(call for _, call in blocked)
    # The blame goes to the first prim of each chain, or to a ref that only leads back to itself.
    ends = {call.name for call in calls if isinstance(call.node.op, Prim)}
    solved = _solved(calls, ends)
    stuck = {call.name for call in calls if call not in solved}
    solved = _solved(calls, ends | stuck) if stuck else solved
    chains: dict[str, tuple[str, ...]] = {}
    needed: dict[str, set[dtypes.DType]] = {}
    pending, seen = deque(reversed(origins.items())), set(origins)
    while pending:
        call, chain = pending.popleft()
        if not solved[call]:
            chains.setdefault(call.name, (*chain, call.name))
            if (allowed := target.ops.get(call.node.op)) is not None:
                needed.setdefault(call.name, set()).update(dtypes_of(call.node) - allowed)
        pending += [(x, (*chain, call.name)) for x in solved[call] if x not in seen]
        seen.update(solved[call])

    uses = Counter(call.name for call in calls)
    candidates = (sorted(names, key=lambda n: (uses[n], n)) for names in (chains, ends | stuck))
    unblocking = min((_minimal_subset(origins, calls, names) for names in candidates), key=len)
    count = "1 op is" if len(chains) == 1 else f"{len(chains)} ops are"
    lines = [f"cannot lower the graph: {count} blocked."]
    for name, chain in sorted(chains.items()):
        limit = f" for {dtypes.listed(frozenset(needed[name]))}" if needed.get(name) else ""
        lines.append(f"  {displayed(name)}{limit}: {' > '.join(map(displayed, chain))}")
    lines.append(
        f"Supporting {', '.join(map(displayed, sorted(unblocking)))} would unblock it; "
        "so would registering decompositions into supported ops."
    )
    lines += dict.fromkeys(f"Note that {why}" for call in calls for why in call.passed_over)
    return LoweringError("\n".join(lines), chains, unblocking)
