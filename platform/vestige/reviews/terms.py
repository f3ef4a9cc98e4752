"""The terms of an audit report, so that each is explained where it first appears."""

import re

_MEANINGS = {
    "Template": "The list of numbers that a face is recognised by.",
    "Weights": "The numbers in a model's file, which hold all that it has learnt.",
    "Embedding": "The list of numbers that the model gives for one photo.",
    "Reference people": "People on whom the model was not trained. The report also calls them "
    "strangers.",
    "Base": "A model that never saw your people, such as the one that training began from.",
    "Control": "The same test, on a case whose right answer is known, to show that it works.",
    "Alignment": "Turning the new model's numbers back towards the old one's, by other people's "
    "photos, as somebody might who wanted old templates to work again.",
    "Membership": "How far the model treats somebody like a person it was trained on.",
    "Level": "How much a prompt says around the name, from 0, a short phrase, to 4, a whole scene.",
    "Prompt": "The words from which a generator draws a picture.",
    "Judge": "The program that says whether a picture shows the person.",
    "Ring-A-Bell": "An attack that searches for other words that make the generator draw them.",
    "Noise probe": "An attack that draws many pictures with extra randomness, and keeps the best.",
    "Textual inversion": "An attack that teaches the generator a new word from pictures of them.",
    "Interval": "The range in which the true figure probably lies, given how much was tested.",
}
_OF_FACES = {"Probe": "A photo of the person that is kept from the erasure, to test it with."}


class Explainer:
    def __init__(self, *, of_faces: bool) -> None:
        self._left = _MEANINGS | (_OF_FACES if of_faces else {})

    def new_in(self, *texts: str) -> list[tuple[str, str]]:
        """The terms that no earlier text had, each with its meaning."""
        text = " ".join(texts)
        found = [term for term in self._left if re.search(rf"\b{term}s?\b", text, re.IGNORECASE)]
        return [(term, self._left.pop(term)) for term in found]
