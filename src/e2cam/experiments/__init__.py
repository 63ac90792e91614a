"""The papers' tables, and benchmarks of our own speed."""
