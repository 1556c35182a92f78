"""Data sets from folders: a folder per class, images or volumes with masks, or no labels."""
