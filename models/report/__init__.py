"""Self-contained HTML reports: no scripts, and nothing fetched."""
