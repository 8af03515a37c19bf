"""What training settles about each column, and how a row then becomes a network's inputs."""
