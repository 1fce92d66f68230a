"""What tensorgen is compared with. A module that is the other end of a socket serves when run, and prints its port."""
