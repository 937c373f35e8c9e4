"""Generated surveys whose true tastes are known."""
