"""The file that scripts/export_tiny_model.py wrote, and changed copies of it."""

import json
import zipfile
from pathlib import Path

TINY = Path(__file__).with_name("tiny.pt2")
MODEL = "tiny/models/model.json"
WEIGHTS = "tiny/data/weights/model_weights_config.json"


def members():
    """The contents of each member, with JSON decoded."""
    with zipfile.ZipFile(TINY) as archive:
        found = {name: archive.read(name) for name in archive.namelist()}
    return {name: json.loads(x) if name.endswith(".json") else x for name, x in found.items()}


def write(path, contents, compression=zipfile.ZIP_STORED):
    """Zip `contents` at `path`, as a new file: a graph may still map the old one."""
    path.unlink(missing_ok=True)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, x in contents.items():
            archive.writestr(name, x if isinstance(x, bytes) else json.dumps(x))
    return path
