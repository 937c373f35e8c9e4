"""Self-contained HTML reports, which run no scripts and fetch nothing."""
