"""Measures what each edge and agent contributes, and stores it as labels."""
