"""Open a decoder, ours or one trained elsewhere."""

from pathlib import Path

from audits.face.decoder.base import Decoder
from audits.face.decoder.own import OwnDecoder
from audits.face.decoder.supplied import SuppliedDecoder
from unlearning.errors import InputError
from unlearning.files import read_input
from unlearning.onnx_file import MAX_BYTES


def load_decoder(path: Path) -> Decoder:
    if path.is_dir():
        return SuppliedDecoder(path)
    content = read_input(path, what="decoder", limit=MAX_BYTES)
    try:
        return OwnDecoder(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
