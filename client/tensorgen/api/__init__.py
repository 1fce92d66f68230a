"""The methods and objects that every client offers, whether it is remote or in-process."""
