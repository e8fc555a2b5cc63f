"""What `plait.test_utils` offers, by subject."""
