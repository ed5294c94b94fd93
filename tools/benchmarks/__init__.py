"""Benchmarks: run ``python -m tools.benchmarks --help`` from the project's root."""
