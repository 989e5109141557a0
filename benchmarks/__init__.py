"""Benchmarks against peers and targets.

A benchmark is a module ``bench_NAME`` with ``run_benchmark(arguments)``, which returns or yields
``BenchmarkResult`` rows, and optionally ``add_arguments(parser)``. Every such module is imported to
build the command line, so each imports its slow dependencies inside functions.
"""
