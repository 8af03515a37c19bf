"""ResNet20's step on a Hopper GPU as one kernel, in which each image stays on one multiprocessor."""
