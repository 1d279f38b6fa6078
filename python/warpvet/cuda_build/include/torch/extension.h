// Stands in for PyTorch's own, whose place precompiled.hpp has already taken.
