"""How the time of a call grows with its tensor: by the rows that it touches, and no faster."""

import refs
from benchmarks.timing import best_times, duration, print_table

INDEX, ONE = refs.tensor([1]), refs.ones(1)


def unbind(rows):
    x = refs.ones(rows, 512, requires_grad=True)
    return lambda: refs.stack(x.unbind()).sum().backward()


def on_transposed(call):
    def make(rows):
        x = refs.ones(64, rows).t()
        return lambda: call(x)

    return make


CASES = {
    "stack(x.unbind()).sum().backward()": (unbind, 250),
    "x.index_fill_(0, i, 0)": (on_transposed(lambda x: x.index_fill_(0, INDEX, 0)), 8000),
    "x.put_(i, v)": (on_transposed(lambda x: x.put_(INDEX, ONE)), 8000),
    "x.index_put_((i,), v, True)": (
        on_transposed(lambda x: x.index_put_([INDEX], ONE, True)),
        8000,
    ),
    "x.take(i)": (on_transposed(lambda x: x.take(INDEX)), 8000),
}


def main():
    table = []
    for name, (make, rows) in CASES.items():
        few, many = best_times({n: make(n) for n in (rows, 8 * rows)}, rounds=3).values()
        table.append([f"`{name}`", rows, duration(few), duration(many), f"{many / few:.1f}"])
    print_table(["call", "rows", "time", "with 8 times the rows", "ratio"], table)


if __name__ == "__main__":
    main()
