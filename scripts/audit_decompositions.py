"""Check PyTorch's own decompositions in float32, and prove the pointwise ones that are formulas.

Arguments keep only the ATen ops whose names hold one of them. It prints a line for each
decomposition, and under it each finding with its smallest call.
"""

import collections
import inspect
import sys
import warnings

import torch
from torch._inductor.decomposition import decompositions as inductors

import decomp
from decomp.aten.naming import AtenName, aten_name
from decomp.oracle.entries import has_formula, has_inputs

#: The rules of the other modules mostly hand a pointwise op to the prim of its name.
FORMULAS = ("torch._decomp", "torch._inductor", "torch._refs.nn", "torch._refs.special")
#: Their rules take memory in the square of the length, which is too much for `check`'s long axes.
QUADRATIC = ("cumprod", "cumsum")


def module_of(rule):
    return getattr(inspect.unwrap(rule), "__module__", "")


def rules(words):
    """Each rule's table, the overloads that share it, and the rule."""
    own = {key: x for key, x in inductors.items() if module_of(x).startswith("torch._inductor")}
    for label, table in (("torch._decomp", torch._decomp.decomposition_table), ("Inductor", own)):
        shared = collections.defaultdict(list)
        for key in sorted(table, key=str):
            name = aten_name(key)
            if name and name.op and has_inputs(name.op) and not key._schema.is_mutable:
                shared[name.packet, name.op, table[key]] += name.schemas
        for (packet, _, rule), schemas in shared.items():
            if packet not in QUADRATIC and (not words or any(x in packet for x in words)):
                yield label, AtenName(packet, schemas[0].overload, tuple(schemas)), rule


def main(words):
    warnings.simplefilter("ignore")
    tally = collections.Counter()
    for label, name, rule in rules(words):
        report = decomp.check(name, rule, dtypes=["float32"], ignore=["missing error"])
        outcomes = [report.status]
        if has_formula(name.op) and module_of(rule).startswith(FORMULAS):
            outcomes += [str(decomp.prove(name, rule, timeout=60)).partition(": ")[2]]
        tally.update(f"{label}: {outcome.partition(':')[0]}" for outcome in outcomes)
        print(f"{label} {name}: {'; '.join(outcomes)}", flush=True)
        for failure in report.failures:
            print(f"    {failure}".replace("\n", "\n    "))
    print(*(f"{outcome}: {count}" for outcome, count in sorted(tally.items())), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
