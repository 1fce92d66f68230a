"""The other ends of the loopback comparisons. Each module serves when run, and first prints its port."""
