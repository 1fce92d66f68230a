"""The native profile: one folder for each operation. `declaration.py` says what a folder holds."""
