"""RECE (Gong et al., 2024): after UCE, find the embedding that revives it best, and erase that."""

from pathlib import Path

import torch

from unlearning.concept import settings
from unlearning.concept.methods.uce import Edit, Uce
from unlearning.progress import Progress

_RIDGE = 0.1


class Rece(Uce[settings.Rece]):
    @torch.no_grad()
    def run(self, checkpoint: Path | None, progress: Progress) -> None:
        original = torch.cat(self.matrices()).double()
        super().run(checkpoint, progress)
        encoded, retained = self.encoded(), ["", *self.plan.retained]
        kept = torch.cat([text.hidden.flatten(0, 1) for text in self.in_batches(retained)])
        for done in range(1, self.settings.rounds + 1):
            now = torch.cat(self.matrices()).double()
            ridge = self.settings.revival_ridge * torch.eye(now.shape[1]).to(now)
            revival = torch.linalg.solve(now.T @ now + ridge, now.T @ original)
            edit = Edit(self.matrices(), _RIDGE)
            for words, anchor, text, aim in encoded:
                rows, onto = self.aligned(words, text, anchor, aim)
                edit.map(rows.double() @ revival.T, onto, self.settings.erase_weight / len(text))
            edit.keep(kept, self.settings.retain_weight)
            edit.apply()
            progress("Erasing what revives it", done / self.settings.rounds)
