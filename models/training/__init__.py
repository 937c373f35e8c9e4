"""Make checked choices ready to fit: split them, and refuse what they cannot identify."""
