"""Prove that pointwise decompositions equal their formulas over the reals."""

import argparse

from decomp.cli.console import UsageError, prints_to_stderr, say, say_json
from decomp.cli.importing import load_function
from decomp.names import resolve
from decomp.oracle.proving import prove
from refs.core.ref import REFS


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add = parser.add_argument
    add("ops", nargs="*", metavar="OP", help="elu, softplus, special.ndtr, ...")
    add("--all", action="store_true", help="every pointwise ref")
    add("--candidate", metavar="SOURCE:FUNCTION", help="a function of Tensors; by default the ref")
    add("--timeout", type=float, default=30.0, metavar="SECONDS", help="for each op; 30 by default")


def run(options: argparse.Namespace) -> int:
    """Print the outcome for each op. The status is 0 only if all are proved."""
    if bool(options.ops) == options.all or (options.all and options.candidate):
        raise UsageError("name the ops to prove, or pass --all with no op and no candidate.")
    for name in options.ops:
        resolve(name)  # An unknown name is refused before any proof has run.
    # `prove` gets each name as it was typed, since an ATen overload decides a signature.
    ops = options.ops or [op for op in REFS.values() if op.pointwise]
    candidate = None if options.candidate is None else load_function(options.candidate)
    proofs = []
    for op in ops:
        try:
            with prints_to_stderr():
                proofs.append(prove(op, candidate, timeout=options.timeout))
        except ValueError as error:
            raise UsageError(str(error)) from None
        if not options.json:
            say(str(proofs[-1]))
    if options.json:
        rows = [
            {
                "op": proof.op,
                "status": proof.status,
                "reason": proof.reason,
                "counterexample": proof.counterexample and proof.counterexample.call,
            }
            for proof in proofs
        ]
        say_json({"ok": all(proofs), "proofs": rows})
    elif len(proofs) > 1:
        say(f"\n{sum(map(bool, proofs))} of {len(proofs)} proved.")
    return 0 if all(proofs) else 1
