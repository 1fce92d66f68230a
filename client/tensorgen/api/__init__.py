"""What every client offers, whatever lies behind it."""
