"""A graph of prims as launches and NumPy calls, for one choice of shapes and strides."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from decomp.compiler.blas import ProductJob
from decomp.compiler.fusion import fused
from decomp.compiler.launch import Job, Launch
from decomp.compiler.loops import NestJob
from decomp.compiler.nests import Nest
from decomp.compiler.placement import Placement
from prims.compile.emitter import program
from prims.compile.fusion import fuse
from prims.core import Array
from prims.graph import FlatGraph, Node, Variable, is_symbolic, substitute


class Program:
    """`run` takes arrays like the given ones and returns the outputs. Warnings must be off."""

    def __init__(
        self, graph: FlatGraph, arrays: list[Array], written: Sequence[int], has_numbers: bool
    ) -> None:
        """The last outputs are the new values of the inputs at the positions `written`."""
        self._places = places = Placement(graph, arrays)
        self._steps = fused(places, graph.outputs)
        work: list[Job | Node] = [self._job(step, has_numbers) for step in self._steps]
        returned = [x for x in graph.outputs if isinstance(x, Variable)]
        updates = zip(graph.outputs[len(graph.outputs) - len(written) :], written, strict=True)
        targets = self._targets(work, [(x, graph.inputs[i]) for x, i in updates], returned)
        nodes = [*self._nodes(work, returned, targets)]

        def in_place(values: Any) -> Any:
            return substitute(values, lambda x: targets.get(x, x) if type(x) is Variable else x)

        nodes = [replace(node, args=in_place(node.args)) for node in nodes] if targets else nodes
        flat = replace(graph, nodes=nodes, outputs=in_place(graph.outputs))
        # NumPy's own fusion may move a read past a write.
        self.run = program(flat if targets else fuse(flat))
        #: The positions of the outputs that were written over their inputs.
        self.in_place = {
            position
            for position, i in enumerate(written, len(graph.outputs) - len(written))
            if isinstance(x := graph.outputs[position], Variable)
            and targets.get(x) is graph.inputs[i]
        }
        counts = collections.Counter(returned)
        shared = {x for node in nodes if not isinstance(node.op, Launch) for x in node.reads()}
        made = {x for node in nodes if isinstance(node.op, Launch) for x in node.result} - shared
        #: The positions of the outputs whose memory nothing else shows.
        self.fresh = {
            position
            for position, x in enumerate(graph.outputs)
            if isinstance(x, Variable) and x in made and counts[x] == 1
        }
        #: The positions of the other outputs that are arrays.
        self.borrowed = [
            position
            for position, x in enumerate(graph.outputs)
            if isinstance(x, Variable | np.ndarray)
            and position not in self.fresh
            and position not in self.in_place
        ]

    def _job(self, step: Nest | Node, has_numbers: bool) -> Job | Node:
        if isinstance(step, Nest):
            return NestJob(step, self._places, has_numbers)
        if step in self._places.reasons:
            return step
        return ProductJob(step, [self._places[x] for x in (*step.args, step.result)])

    def _bases(self, values: Iterable[object]) -> set[Variable]:
        """The variables in whose memory `values` lie."""
        bases = (self._places[x].base for x in values if type(x) is Variable and not is_symbolic(x))
        return {x for x in bases if isinstance(x, Variable)}

    def _targets(
        self,
        work: Sequence[Job | Node],
        updates: Sequence[tuple[object, Variable]],
        returned: Sequence[Variable],
    ) -> dict[Variable, Variable]:
        """The new values that can be written straight over the old, and those.

        Only the last launch may write so: NumPy may raise, and then no argument may have changed.
        Nor may NumPy have read the old value, since its result may be a view.
        """
        olds = {new: old for new, old in updates if isinstance(new, Variable)}
        live = self._bases(
            [*returned, *(x for n in work if isinstance(n, Node) for x in n.reads())]
        )
        targets = {}
        for job in reversed(work if olds else ()):
            if isinstance(job, Node):
                break
            for new in job.writes:
                if (old := olds.get(new)) and old not in live and job.may_overwrite(new, old):
                    strides = zip(
                        new.shape, *(self._places[x].strides for x in (new, old)), strict=True
                    )
                    if all(size == 1 or a == b for size, a, b in strides):
                        targets[new] = old
            live |= self._bases(job.reads)
        return targets

    def _nodes(
        self,
        work: Sequence[Job | Node],
        returned: Sequence[Variable],
        targets: dict[Variable, Variable],
    ) -> Iterator[Node]:
        """A node for each run of jobs, the nodes for NumPy, and the views that those read."""
        places = self._places
        runs = [list(run) for _, run in itertools.groupby(work, lambda x: isinstance(x, Node))]
        last_run = {
            x: k
            for k, run in enumerate(runs)
            for step in run
            for x in self._bases(step.reads() if isinstance(step, Node) else step.reads)
        }
        last_run |= dict.fromkeys(self._bases(returned), len(runs))
        from_numpy = {x for node in places.reasons for x in node.writes()}
        views = {
            node.result: node
            for node in places.nodes
            if node not in places.reasons and places[node.result].base is not node.result
        }

        def made_visible(values: Iterable[Variable]) -> Iterator[Node]:
            for x in values:
                chain = []
                while isinstance(x, Variable) and x in views:
                    chain.append(views.pop(x))
                    x = chain[-1].args[0]
                yield from reversed(chain)

        for k, run in enumerate(runs):
            if jobs := [step for step in run if not isinstance(step, Node)]:
                needed = {x for job in jobs for x in job.writes if last_run.get(x, k) > k}
                own = targets if k == len(runs) - 1 else {}
                yield Launch(jobs, places, needed, own, from_numpy).node()
            for node in (step for step in run if isinstance(step, Node)):
                yield from made_visible(node.reads())
                yield node
        yield from made_visible(returned)

    def explain(self) -> str:
        """A line for each kernel, each product, and each prim that is left to NumPy."""
        lines, kernels = [], itertools.count(1)
        for step in self._steps:
            if isinstance(step, Nest):
                row = [loop.size for loop in step.inner]
                counts = collections.Counter(node.op.name for node in reversed(step.members))
                listed = ", ".join(name + f" x{n}" * (n > 1) for name, n in counts.items())
                rows = f", in rows of {row}" if row else ""
                lines.append(f"kernel {next(kernels)} over {list(step.shape)}{rows}: {listed}")
            elif reason := self._places.reasons.get(step):
                lines.append(f"NumPy: {step.op}, because {reason}")
            else:
                lines.append(
                    f"BLAS: {step.op} of {' and '.join(str(list(x.shape)) for x in step.args)}"
                )
        return "\n".join(lines) or "nothing is computed"
