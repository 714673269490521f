"""Critics: values for on-policy learners, and action values for off-policy ones."""
