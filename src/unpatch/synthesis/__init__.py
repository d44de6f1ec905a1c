"""What training sees: the patch bank, look-alikes and scenes, from one saved recipe."""
