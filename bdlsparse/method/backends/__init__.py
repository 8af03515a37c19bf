"""How the method runs fast. A backend gets a gradient and applies an update, whichever sampler asks."""
