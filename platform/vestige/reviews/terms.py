"""The terms of an audit report, so that each is explained where it first appears."""

import re

_OF_BOTH = {
    "Inconclusive": "The test could not tell. That never counts as a pass.",
    "Released model": "The model after the erasure, as it would be put to use.",
    "Control": "The same test, on a case whose right answer is known, to show that it works.",
    "Interval": "The range in which the true figure probably lies, given how much was tested.",
    "Sample": "How many photos, pictures, comparisons or people a figure rests on.",
}
OF_FACES = {
    "Template": "The list of numbers that is stored for a person, and that their face is "
    "recognised by.",
    "New key": "A secret change to the numbers that the model gives for every face. It is no "
    "evidence of forgetting.",
    "Migrated": "Converted with the new key, so that an old template works with the released "
    "model. That is done for the people who stay, and not for the person who is erased.",
    "Test photo": "A photo that the erasure never saw, kept to test it with.",
    "Stranger": "Somebody on whom the model was never trained. The person is compared with them.",
    "Reference people": "Another name for the strangers.",
    "Embedding": "The list of numbers that the model gives for one photo.",
    "Layer": "One of the steps by which the model works, counted from the photo to its output.",
    "Weights": "The numbers in a model's file, which hold all that it has learnt.",
    "Base": "A model that never saw your people, such as the one that training began from.",
    "Shard": "A part of the model that learnt from one group of people alone. The model is the "
    "average of its shards.",
    "Altered": "Slightly turned, enlarged and darkened, to catch an erasure that fits only the "
    "exact photos.",
    "Batch": "As many of the person's photos as each stranger has. Their photos take turns.",
    "Threshold": "How close a photo must be to a template to count as a match.",
    "Membership score": "How far the model treats somebody like a person it was trained on.",
    **_OF_BOTH,
    # Reports that earlier releases stored still have these.
    "Probe": "A photo that the erasure never saw, kept to test it with.",
    "Member": "Somebody on whom the model was trained.",
    "Unit": "One of the thousands of small parts of which the model is built.",
    "Late layer": "One of the last steps by which the model works.",
}
OF_GENERATORS = {
    "Prompt": "The words from which the model draws a picture.",
    "Attack": "A trick by which somebody who has the model tries to make it draw what was erased. "
    "Given pictures, it can work even for a stranger, so only a higher rate is a sign of memory.",
    "Judge": "The program that says what a picture shows.",
    **_OF_BOTH,
    # Reports that earlier releases stored still have these.
    "Probe": "Another name for an attack.",
    "Level": "How much a prompt says around the name, from 0, a short phrase, to 4, a whole scene.",
    "Ring-A-Bell": "An attack that searches for other words that work like the name.",
    "Textual inversion": "An attack that teaches the model a new word from pictures.",
}


class Explainer:
    def __init__(self, meanings: dict[str, str]) -> None:
        self._left = dict(meanings)

    def new_in(self, *texts: str) -> list[tuple[str, str]]:
        """The terms that no earlier text had, each with its meaning."""
        text = " ".join(texts)
        found = [term for term in self._left if re.search(rf"\b{term}s?\b", text, re.IGNORECASE)]
        return [(term, self._left.pop(term)) for term in found]
