"""What turns kernel sources into machine code and runs them on threads."""
