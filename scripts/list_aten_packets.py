"""Write the names of ATen's operators, from which an op's specification takes its own.

Run it when the supported version of PyTorch changes: python -m scripts.list_aten_packets
"""

import textwrap
from pathlib import Path

import torch

TARGET = Path(__file__).parents[1] / "decomp/specification/aten_packets.txt"


def packets():
    """Those that the dispatcher runs, which leaves out TorchScript's built-in functions."""
    names = torch._C._dispatch_get_all_op_names()
    found = {x.removeprefix("aten::").partition(".")[0] for x in names if x.startswith("aten::")}
    return textwrap.fill(" ".join(sorted(found)), 100) + "\n"


if __name__ == "__main__":
    TARGET.write_text(packets(), "utf-8")
