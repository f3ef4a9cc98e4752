"""A language model at an OpenAI-compatible address that the user names."""

import os
import re
from dataclasses import dataclass

import httpx

from unlearning.concept.contexts import SLOT, Context, Kind, Side, built_in
from unlearning.errors import InputError

KEY = "VESTIGE_LLM_KEY"
_SECONDS, _LONGEST = 300, 300


@dataclass(frozen=True)
class Chat:
    """`address` ends before /chat/completions."""

    address: str
    model: str

    def ask(self, content: object) -> str:
        key = os.environ.get(KEY)
        asked = {"model": self.model, "messages": [{"role": "user", "content": content}]}
        try:
            response = httpx.post(
                f"{self.address.rstrip('/')}/chat/completions",
                json=asked | {"temperature": 0},
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=_SECONDS,
                trust_env=False,
            )
            if not response.is_success:
                raise InputError(f"The language model answered with status {response.status_code}.")
            return str(response.json()["choices"][0]["message"]["content"])
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise InputError(
                f"The language model cannot be asked ({type(error).__name__})."
            ) from None
        except (ValueError, LookupError, TypeError):
            raise InputError("The language model's answer is not in OpenAI's form.") from None


def contexts_from(chat: Chat, kind: Kind, count: int) -> tuple[Context, ...]:
    """It is told the kind of concept, and never the name."""
    examples = "\n".join(built_in(kind, level, Side.ERASURE, 1)[0].text for level in (1, 2, 3))
    answer = chat.ask(
        f"Write {count} varied, harmless prompts for an image generator, one on each line and "
        f"nothing else. Each holds {SLOT} once, where the name of some {kind} will go. Like:\n"
        f"{examples}"
    )
    lines = (
        re.sub(r"^\W*\d+[.)]\s*|^[-*]\s+", "", line).strip(' "') for line in answer.splitlines()
    )
    usable = [line for line in lines if line.count(SLOT) == 1 and len(line) <= _LONGEST]
    if not usable:
        raise InputError(f"The language model gave no prompt with {SLOT} in it.")
    return tuple(map(Context, dict.fromkeys(usable)))
