"""Images with segmentation masks: pairing them, and turning each mask into class ids."""
