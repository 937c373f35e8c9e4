"""Generate surveys whose true tastes are known."""
