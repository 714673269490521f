"""Building a run from its settings, the training loop, and its reports."""

import warnings

warnings.filterwarnings("ignore", "pkg_resources is deprecated")  # Sacred imports it
