"""Where the package keeps its templates and static files."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
STYLESHEET = _PACKAGE / "static" / "vestige.css"
# A wheel carries the templates inside the package; a checkout keeps them at its top.
TEMPLATE_FOLDER = _PACKAGE / "templates"
if not TEMPLATE_FOLDER.is_dir():
    TEMPLATE_FOLDER = _PACKAGE.parents[1] / "templates"
