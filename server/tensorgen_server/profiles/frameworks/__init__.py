"""One module for each framework whose numbers are reproduced, and the pieces that they share."""
