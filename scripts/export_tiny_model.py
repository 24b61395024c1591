"""Write tests/decomp/aten/tiny.pt2, the exported program that is tested without PyTorch."""

from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

TARGET = Path(__file__).parents[1] / "tests/decomp/aten/tiny.pt2"


def ramp(*shape):
    """Weights that a test can work out for itself."""
    return torch.arange(torch.Size(shape).numel()).sin().reshape(shape)


class Tiny(nn.Module):
    """A little of all that a file can hold: tied, bfloat16, constant and updated tensors."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(10, 4), nn.Linear(4, 10, bias=False)
        self.embed.weight = self.head.weight = nn.Parameter(ramp(10, 4))
        self.mix = nn.Parameter(ramp(8, 4).T)
        self.gain = nn.Parameter(torch.tensor([0.5, 1, 1.5, 2], dtype=torch.bfloat16))
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))
        self.register_buffer("places", ramp(32, 4), persistent=False)

    def forward(self, ids, *, mask):
        self.calls += 1
        with torch.no_grad():
            places = self.places[: ids.shape[1]] * torch.tensor(0.5)
        x = functional.layer_norm(self.embed(ids) + places, [4]) * self.gain
        gate, value = (x @ self.mix).chunk(2, -1)
        logits = self.head(functional.elu(gate, 0.5) * value)
        scores = logits.masked_fill(~mask[..., None], -torch.inf)
        return {"pairs": scores.reshape(ids.shape[0], -1, 20).amax(-1), "calls": self.calls * 1}


def main():
    ids, sizes = torch.zeros(3, 6, dtype=torch.int64), {1: 2 * torch.export.Dim("half", max=16)}
    sizes[0] = torch.export.Dim.DYNAMIC
    program = torch.export.export(Tiny(), (ids,), {"mask": ids == 0}, dynamic_shapes=[sizes] * 2)
    program.example_inputs = None
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            node.meta.pop("stack_trace", None)  # It holds this machine's paths.
    torch.export.save(program, TARGET)


if __name__ == "__main__":
    main()
