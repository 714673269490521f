"""Putting a trained team to use: watching, exporting, serving and refereeing."""
