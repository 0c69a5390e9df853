"""Extension modules that the build generates from the kernel sources."""
