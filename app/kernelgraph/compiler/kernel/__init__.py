"""What a thread does, in a typed SSA form: from the statements of Warp's front end to C++ with explicit SIMD."""
