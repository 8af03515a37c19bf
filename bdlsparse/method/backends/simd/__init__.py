"""What the compiled kernels are made of. In a kernel it is arrays in, arrays out, and nothing checked."""
