"""Comparisons with peers. `./dev bench` runs every compare_*.py; each prints Markdown tables."""
