"""Generated from protos/tensorgen/v1 by scripts/generate-stubs.sh."""
