"""The oracle: what a call must give, and whether a kernel gives it.

A check passes through these modules in turn.

Setting up   `checking` with `options`. A kernel is one of `candidates`, which may follow `tables`,
             run in `isolation`, or have answered `exported_calls`. It is held to one of
             `references`. `pytorch` has all that touches PyTorch.
The calls    `calls` and `arrays`. An op's own come from its record in `entries/`, drawn by
             `inputs/`; those like a user's from `examples`; every bit pattern from `sweeps`.
The answer   `oracles` gives what is `expected`, from `truth`: by `formulas/`, or through an op's
             prims in `composite/`, both on the intervals of `numerics/`.
The bound    The worst case is in `bounds`. The tight bound is `simulated` by `noise/`, with ops
             spelled as in the `textbook`. Factorisations have `residuals` instead.
The verdict  `judging` makes `findings`, by `comparing` values within the kernel's `freedoms`, and
             by looking at `memory` and `gradients`.
The report   `survey` gathers the verdicts. `triage`, `triggers`, `baselines` and `grouping` sort
             them into faults, which `shrinking`, `patterns` and `replays` explain, for the
             `report` and its `plot`.

`divergence` puts the `nodes` of a graph before the same judge. `proving` and `proofs/` compare a
decomposition with its formula symbolically.
"""
