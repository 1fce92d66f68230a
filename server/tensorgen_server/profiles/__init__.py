"""What each profile means: its checks, its constants, and for the frameworks their cursors."""
