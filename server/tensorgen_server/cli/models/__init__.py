"""`tensorgen export --from-config`. These modules import torch and transformers."""
