"""`vestige rekey`. It works on files alone, and needs no model."""

from argparse import Namespace

from unlearning.face.keys import read_key
from unlearning.face.template_files import migrated_file
from unlearning.files import MEGABYTE, read_input
from vestige.cli.outputs import check_output, write_output


def rekey(arguments: Namespace) -> None:
    check_output(arguments.out, [arguments.key, arguments.templates])
    key = read_key(arguments.key)
    old = read_input(arguments.templates, what="file of templates", limit=2048 * MEGABYTE)
    new, count = migrated_file(old, key)
    write_output(arguments.out, new)
    print(f"Wrote {arguments.out}. Templates migrated: {count:,}.")
    print("Put them in use with the new model. Then delete the old ones, and the key.")
