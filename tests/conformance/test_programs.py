"""Random programs give eager's answer by every route, or a documented error.

`python -m tests.conformance.programs 10000` runs more of them.
"""

import functools
import re
from pathlib import Path

import pytest

import decomp
import refs
from tests.conformance.programs.generation import generated
from tests.conformance.programs.judging import AGREED, REFUSED, ROUTES, Tally, ops_of
from tests.conformance.programs.refusals import REFUSALS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COUNT, BLOCK = 300, 100


def test_the_programs_call_at_least_150_ops():
    assert len(set().union(*(ops_of(generated(seed)) for seed in range(COUNT)))) >= 150


@pytest.mark.parametrize("first", range(0, COUNT, BLOCK))
def test_every_route_gives_eagers_answer(first):
    tally = Tally()
    reports = [report for seed in range(first, first + BLOCK) if (report := tally.add(seed))]
    assert not reports, "\n\n".join(reports)
    for route in ROUTES:
        # Many programs index a dim, and so cannot run where it has size 0 or 1.
        least = 0.25 if route.startswith("symbolic at") else 0.6
        assert tally.routes[route][AGREED] >= least * BLOCK, tally.table()
        assert tally.routes[route][REFUSED] <= 0.25 * BLOCK, tally.table()


@pytest.mark.parametrize("refusal", REFUSALS, ids=lambda refusal: refusal.words)
def test_each_refusal_is_in_the_docs(refusal):
    page = (Path(__file__).parents[2] / "docs" / f"{refusal.page}.md").read_text("utf-8")
    assert refusal.words in " ".join(page.split())


def on_copies(transform):
    """A transform like the given one, whose function loses its writes to the arguments."""

    def faulty(function, *args, **kwargs):
        transformed = transform(function, *args, **kwargs)
        return lambda *given: transformed(*(x.clone() for x in given))

    return faulty


def without_gradient(method):
    return lambda x: method(x.detach()) + x * 0


@pytest.mark.parametrize(
    "owner, name, fault, route",
    [
        (refs.Tensor, "sin", without_gradient, "backward"),
        (refs.Tensor, "sin", without_gradient, "forward"),
        (refs.Tensor, "sin", without_gradient, "graph's gradient"),
        (refs.Tensor, "reshape", lambda f: lambda *args: f(*args).clone(), "direct"),
        (refs, "vmap", on_copies, "vmapped"),
        (decomp, "jit", on_copies, "jitted"),
        (decomp, "trace", on_copies, "traced"),
        (decomp, "trace", on_copies, "symbolic at 1"),
        (decomp, "lower", on_copies, "minimal"),
    ],
)
def test_a_faulty_route_fails_with_code_that_runs(owner, name, fault, route, monkeypatch, capsys):
    monkeypatch.setattr(owner, name, fault(getattr(owner, name)))
    reports = map(functools.partial(Tally().add, chosen=[route]), range(0, 100, 2))
    report = next(filter(None, reports))
    assert len(re.search(r"def program.*?return", report, re.DOTALL)[0].splitlines()) <= 4
    exec(report, {})
    assert "tensor(" in capsys.readouterr().out
