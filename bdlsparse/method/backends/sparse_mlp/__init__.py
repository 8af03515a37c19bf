"""ReLU MLPs on their active weights alone."""
