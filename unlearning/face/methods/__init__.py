"""The erasure methods by name. Their settings are in `unlearning.face.settings`."""

from collections.abc import Mapping

from unlearning.face.methods.base import Method
from unlearning.face.methods.fuse import fuse

METHODS: Mapping[str, Method] = {"fuse": fuse}
