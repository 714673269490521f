"""Vocabulary that every other folder shares. Importing it does not import torch."""
