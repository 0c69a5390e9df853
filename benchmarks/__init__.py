"""Benchmarks of fastreg beside its peers. See README.md."""
