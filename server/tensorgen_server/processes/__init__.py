"""One server as several processes on one port."""
