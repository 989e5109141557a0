"""Charts, self-contained HTML reports and episode videos."""
