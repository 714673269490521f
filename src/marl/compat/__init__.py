"""Networks and weights that were made for PyMARL."""
