"""ResNet20 on its active weights alone."""
