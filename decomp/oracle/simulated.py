"""One call of a reference, both run as it is written and simulated."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from decomp.oracle.calls import Call, described
from decomp.oracle.comparing import Comparison, Kind
from decomp.oracle.expected import Expected, last_place, ulp_error
from decomp.oracle.noise.formats import Precision
from decomp.oracle.noise.simulation import Simulation
from decomp.oracle.oracles import Answer, NoAnswerError
from decomp.oracle.references import Reference
from prims import dtypes
from prims.core import Array, Shape


def cotangent(seed: int, position: int, shape: Shape) -> Array:
    """That of one result: random, so that no gradient is zero by symmetry, and never near zero."""
    normal = np.random.default_rng([seed, position]).standard_normal(shape)
    return np.asarray(normal + np.sign(normal) / 4)


@dataclass(frozen=True)
class SimulatedOutput:
    """One output of a simulation, beside what the reference gave for it as it is written."""

    simulation: Simulation
    position: int
    written: Array

    def expected(self) -> Expected:
        """The exact value."""
        exact, dtype = self.simulation.exact[self.position], self.written.dtype
        with np.errstate(all="ignore"):
            high = exact if dtype in dtypes.ANY_INEXACT else exact.astype(np.float64)
            zeros = np.broadcast_to(0.0, exact.shape)
            return Expected(exact.astype(dtype), high, zeros, zeros, False)

    def compare(self, actual: Array) -> Comparison:
        """Judge `actual`, which has the right shape and dtype, by the tight bound."""
        found = self.simulation.assess(self.position, actual, self.written)
        special, error, allowed = np.zeros((), bool), np.zeros(actual.shape), found.tolerance
        if actual.dtype in dtypes.ANY_INEXACT:
            expected = self.expected()
            with np.errstate(all="ignore"):
                special = ~(np.isfinite(actual) & np.isfinite(expected.value))
                allowed = allowed / last_place(expected.high, actual.dtype)
            error = np.where(special | np.isinf(allowed), 0.0, ulp_error(actual, expected))
        wrong = {Kind.SPECIAL_VALUE: found.wrong & special, Kind.VALUE: found.wrong & ~special}
        return Comparison(wrong, error, allowed, found.sensitivity, found.excess, found.widened)


class Simulated:
    """The results, the writes and the gradients of one call, each by its place."""

    def __init__(
        self, reference: Reference, call: Call, precision: str | None, backward: bool, seed: int
    ) -> None:
        cotangents = functools.partial(cotangent, seed)
        self.written = written = reference.written.run(call, cotangents if backward else None)
        if error := written.error or written.backward_error:
            raise NoAnswerError(f"{reference.name} raised {described(error)}")
        traced, inputs = reference.traced(call, backward), call.inputs()
        reference.require_simulable(traced)
        results = {i: y for i, y in enumerate(written.results) if isinstance(y, np.ndarray)}
        left = dict(enumerate(inputs)) | dict(enumerate(written.handed)) | written.buffers
        writes = {i: left[i] for i in traced.written}
        gradients = {i: written.gradient(i, inputs[i]) for i in traced.gradients}
        values = [*results.values(), *writes.values(), *gradients.values()]
        if [y.dtype for y in values] != [y.dtype for y in traced.graph.outputs]:
            raise reference.unreadable(
                "its graph has other results than it gives when it is called"
            )
        differentiated = [[*results.items()][i] for i in traced.differentiated]
        seeds = [cotangents(i, y.shape).astype(y.dtype) for i, y in differentiated]
        allowed = Precision.of((x.dtype for x in inputs), precision)
        graph, count = traced.graph, len(results) + len(writes)
        forward = replace(graph, outputs=graph.outputs[:count]).pruned() if gradients else graph
        self.simulation = Simulation(forward, [*inputs, *seeds], allowed, seed)
        self.results = _outputs(self.simulation, results)
        self.writes = _outputs(self.simulation, writes, len(results))
        self.gradients: dict[int, SimulatedOutput] = {}
        if gradients:
            graph = replace(graph, outputs=graph.outputs[count:]).pruned()
            simulation = Simulation(graph, [*inputs, *seeds], allowed, seed, len(seeds))
            self.gradients = _outputs(simulation, gradients)

    def answer(self) -> Answer:
        """What the call must give."""
        results = list(self.written.results)
        for place, output in self.results.items():
            results[place] = output.expected()
        return Answer(results, self.written.several)


def _outputs(
    simulation: Simulation, written: dict[int, Array], first: int = 0
) -> dict[int, SimulatedOutput]:
    numbered = enumerate(written.items(), first)
    return {place: SimulatedOutput(simulation, i, y) for i, (place, y) in numbered}
