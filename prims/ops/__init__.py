"""One declaration per prim, by family."""
