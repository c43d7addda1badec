"""Saving figures."""

import os
from pathlib import Path
from typing import Any

from tapwise.io.atomic import replacing

IMAGES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")


def check_image_name(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in IMAGES:
        raise ValueError(f"cannot write {path}: a figure's name must end in one of {', '.join(IMAGES)}")


def save_figure(figure: Any, path: str | os.PathLike[str]) -> None:
    """The suffix chooses the format. The file appears whole or not at all."""
    check_image_name(path)
    with replacing(path) as temporary:
        figure.savefig(temporary)
