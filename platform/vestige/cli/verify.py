"""`vestige verify` and `vestige countersign`. They work on files alone."""

import os
from argparse import Namespace
from datetime import UTC, datetime

from audits.findings import Result
from unlearning.files import MEGABYTE, read_input
from vestige import terminal
from vestige.certificates import signers
from vestige.certificates.manifests import Release, descent_of, is_manifest, verify_manifest
from vestige.certificates.outcome import Outcome
from vestige.certificates.signing import Signatory
from vestige.certificates.verifying import VerificationError, Verified, verify_certificate
from vestige.cli.outputs import write_output
from vestige.core import environment
from vestige.core.errors import InputError
from vestige.core.exit_codes import Exit


def verify(arguments: Namespace) -> Exit:
    pdf, trust = _certificate_and_trust(arguments)
    if (model := arguments.model) and not os.access(model, os.R_OK):
        raise InputError(f"The model {model} does not exist, or cannot be read.")
    others = arguments.trust_others and read_input(
        arguments.trust_others, what="trust root", limit=MEGABYTE
    )
    if arguments.manifest and not model:
        raise InputError("--manifest speaks for the file that --model names.")
    manifests = [read_input(each, what="manifest", limit=MEGABYTE) for each in arguments.manifest]
    console = terminal.console()
    try:
        if is_manifest(pdf):
            return _of_release(verify_manifest(pdf, trust=trust, model=model), model is not None)
        itself = None if manifests else model
        verified = verify_certificate(pdf, trust=trust, model=itself, trust_others=others)
        said = ["The model file is the one that the certificate speaks for."] * bool(model)
        if manifests:
            releases = [verify_manifest(each, trust=trust) for each in manifests]
            said = descent_of(model, verified.statement, releases)
    except VerificationError as error:
        console.print(f"REJECTED. {error}", style="bold red", soft_wrap=True)
        return Exit.FAILED

    statement = verified.statement
    named = dict.fromkeys([statement.policy, *(erasure.policy for erasure in statement.erasures)])
    policies = " and ".join(map(repr, named))
    console.print("The signature is valid, and nothing that it covers has changed.", style="bold")
    console.print(
        terminal.printable(f"Request {statement.reference}, issued by {statement.organisation}")
    )
    console.print(f"Issued {statement.issued_at:%Y-%m-%d}, under the policy {policies}")
    outcome = Outcome(statement, statement.grade)
    console.print(outcome.headline, style="bold", soft_wrap=True)
    console.print(f"Grade: {statement.grade}. Opinion: {statement.opinion}")
    for line in outcome.lines:
        style = "bold red" if line.result is Result.FAIL else None
        console.print(terminal.printable(line.text), style=style, soft_wrap=True)
    console.print()
    terminal.print_statement(statement)
    console.print()
    for remark in (*said, *_remarks(verified)):
        console.print(terminal.printable(remark), soft_wrap=True)
    return Exit.DONE


def _of_release(release: Release, has_model: bool) -> Exit:
    lines = [
        "The signature is valid, and nothing that it covers has changed.",
        f"{release.organisation} released {release.model}, version {release.model_version}.",
        f"SHA-256: {release.sha256}",
        *(f"Its build {name}: {sha256}" for name, sha256 in release.builds.items()),
        *["The model file is the one that the manifest speaks for."] * has_model,
        *["It carries the version's dossier, which the signature covers."] * bool(release.dossier),
        *[f"Templates from before version {release.last_new_key} must be migrated."]
        * bool(release.last_new_key),
        f"It was {'the live version' if release.is_live else 'already superseded'} on "
        f"{release.signed_at:%Y-%m-%d}. Later releases and revocation were not checked.",
    ]
    print("\n".join(map(terminal.printable, lines)))
    return Exit.DONE


def _remarks(verified: Verified) -> list[str]:
    statement, stamp, second = verified.statement, verified.timestamp, verified.countersignature
    unvouched = "No root in --trust-others vouches for that, so it counts for nothing."
    lines = [f"The auditor's exception: {reason}" for reason in statement.exceptions]
    lines += [f"Declared, not tested: {name} was replaced." for name in statement.replaced]
    if second:
        lines.append(f"Countersigned by: {second.by}. {unvouched * (not second.is_trusted)}")
    if statement.reviews and not (second and second.is_trusted):
        lines.append("This is an internal review.")
    generated = " The installation generated this key." * (statement.signature.key == "generated")
    lines.append(f"Signed by: {verified.signer}.{generated}")
    if stamp:
        lines.append(
            f"Timestamped {stamp.at:%Y-%m-%d %H:%M %Z} by: {stamp.by}. "
            + unvouched * (not stamp.is_trusted)
        )
    if not (stamp and stamp.is_trusted):
        lines.append("The date is the issuer's own word.")
    if verified.signer_expires_at < datetime.now(UTC):
        lines.append(f"The signer's certificate expired on {verified.signer_expires_at:%Y-%m-%d}.")
    return [*lines, f"Revocation was not checked, nor any later doubt. See {statement.verify_url}"]


def countersign(arguments: Namespace) -> None:
    pdf, trust = _certificate_and_trust(arguments)
    if verify_certificate(pdf, trust=trust).countersignature:
        raise InputError(
            "This file is countersigned already. Download the certificate as it was issued."
        )
    if arguments.out.exists():
        raise InputError(f"{arguments.out} exists already.")
    stamper = environment.address("VESTIGE_TIMESTAMP_URL")
    with signers.opened(arguments.key, os.environ.get("VESTIGE_SIGNING_PASSWORD", "")) as signer:
        signed = Signatory(signer, stamper.geturl() if stamper else "").countersign(pdf)
    verify_certificate(signed, trust=trust)
    write_output(arguments.out, signed)
    print(f"Wrote {arguments.out}")


def _certificate_and_trust(arguments: Namespace) -> tuple[bytes, bytes]:
    return (
        read_input(arguments.certificate, what="certificate", limit=50 * MEGABYTE),
        read_input(arguments.trust, what="trust root", limit=MEGABYTE),
    )
