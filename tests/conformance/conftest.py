"""Everything in this folder needs PyTorch, and is left out without it."""

import importlib.util

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["*.py"]
