"""PyTorch's exported programs as graphs."""
