"""CuTe DSL. It compiles both its kernels and their host code through MLIR."""
