"""The compiled loops of ResNet20."""
