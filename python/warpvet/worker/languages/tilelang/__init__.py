"""TileLang. It writes CUDA C++ for nvcc, and host code in C that checks the arguments and launches."""
