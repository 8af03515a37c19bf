"""Where and when runs are computed and kept."""
