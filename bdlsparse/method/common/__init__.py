"""What every layer uses: checks, seeds, timing, files, and the handling of any model."""
