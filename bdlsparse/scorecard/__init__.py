"""The paper's claims, their evidence and intervals, and the verdicts."""
