"""`vestige verify`."""

import logging
from argparse import Namespace

from unlearning.files import MEGABYTE, read_input
from vestige.certificates.verifying import VerificationError, verify_certificate
from vestige.cli import terminal
from vestige.cli.status import Exit


def verify(arguments: Namespace) -> Exit:
    pdf = read_input(arguments.certificate, what="certificate", limit=50 * MEGABYTE)
    trust = read_input(arguments.trust, what="trust root", limit=MEGABYTE)
    model = arguments.model and read_input(arguments.model, what="model", limit=2048 * MEGABYTE)
    # pyHanko logs a traceback for each failure that we report in a sentence.
    logging.getLogger("pyhanko").setLevel(logging.CRITICAL)
    console = terminal.console()
    try:
        statement = verify_certificate(pdf, trust=trust, model=model)
    except VerificationError as error:
        console.print(f"REJECTED. {error}", style="bold red", soft_wrap=True)
        return Exit.FAILED

    console.print("The signature is valid, and covers the whole file.", style="bold")
    console.print(f"Request {statement.reference}, issued by {statement.organisation}")
    console.print(f"Issued {statement.issued_at:%Y-%m-%d}, under the policy '{statement.policy}'")
    console.print(f"Opinion: {statement.opinion}\n", style="bold")
    terminal.print_findings(statement.findings, statement.required)
    console.print()
    if statement.review and statement.review.decision == "qualify":
        console.print(f"The auditor's exception: {statement.review.reason}")
    if model is not None:
        console.print("The model file is the one that the certificate speaks for.")
    console.print("Revocation was not checked.")
    return Exit.DONE
