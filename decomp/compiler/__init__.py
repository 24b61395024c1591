"""Our own back end: it fuses prims into kernels, and compiles them with LLVM."""
