"""PyTorch, on the CPU and on a GPU."""
