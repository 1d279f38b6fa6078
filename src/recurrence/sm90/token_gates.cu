// Hopper's kernels for one dtype, and a member whose gates are one number for a token.
#include "recurrence/sm90/backward.cuh"
#include "recurrence/sm90/prepare.cuh"
