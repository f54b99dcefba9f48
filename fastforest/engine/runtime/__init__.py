"""What every kernel stands on: compile policy, pointers, SIMD lanes, random numbers and threads."""
