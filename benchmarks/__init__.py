"""Speed beside peers, and the quality that it must not cost. `python -m benchmarks --help` lists the rows."""
