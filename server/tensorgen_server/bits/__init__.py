"""The generators of random bits. How bits become values is the business of operations and profiles."""
