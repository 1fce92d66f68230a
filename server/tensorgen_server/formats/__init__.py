"""The file formats, which the command line and HTTP share."""
