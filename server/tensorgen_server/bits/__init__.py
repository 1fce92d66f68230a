"""The random bit generators. Operations and profiles turn their bits into values."""
