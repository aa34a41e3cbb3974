"""A probe with a prior from the labels' text: where it starts, where it looks, and which labels are alike."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from emocache.models.trainable.evidence import block_shares
from emocache.models.trainable.probe import Probe
from emocache.models.trainable.ridge import PENALTIES, Ridge, Solution

SHARING = (0.0, 0.9)
"""How far labels' weights may be taken to correlate as their text vectors do."""
LADDER = torch.logspace(-3, 5, 33)
"""Each mixture of labels has its own penalty, rounded to one of these."""


class FusedProbe(Probe):
    """Each array is a block of inputs, and so are its zero-shot scores, which are zero if it has no text."""

    typical: Tensor
    """The mean of each input, which stands in where its array is missing."""
    text: Tensor
    """For each label, its text vector beside each array."""
    shares: Tensor

    def __init__(self, shapes: Mapping[str, Sequence[int]], labels: int) -> None:
        super().__init__({**shapes, **{f"{name} scores": [labels] for name in shapes}}, labels)
        self.arrays = {name: self.widths[name] for name in shapes}
        width = sum(self.arrays.values())
        self.register_buffer("typical", torch.zeros(width))
        self.register_buffer("text", torch.zeros(labels, width))
        self.register_buffer("shares", torch.zeros(len(self.widths)))

    def _by_array(self, values: Tensor) -> dict[str, Tensor]:
        return dict(zip(self.arrays, values.split(list(self.arrays.values()), -1), strict=True))

    def read(self, vectors: Tensor, arrays: Sequence[str]) -> None:
        """Take the labels' text vectors, less what they have in common, for the arrays in their space."""
        for name in arrays:
            self._by_array(self.text)[name].copy_(normalize(vectors - vectors.mean(0)))

    def _joined(self, batch: Mapping[str, Tensor]) -> Tensor:
        count = len(batch[next(name for name in self.arrays if name in batch)])
        parts = []
        for name, typical in self._by_array(self.typical).items():
            own = batch[name].reshape(count, -1).float() if name in batch else typical.expand(count, -1)
            mask = batch.get(f"{name}_mask")
            parts.append(own if mask is None else own.where(mask[:, None], typical))
        texts = self._by_array(self.text).values()
        return torch.cat([*parts, *(own @ text.T for own, text in zip(parts, texts, strict=True))], 1)

    def _standardise(self, batch: Mapping[str, Tensor], groups: Tensor) -> Tensor:
        """Give each block the share of the variance that the labels show it to deserve, or else VAD."""
        for name, typical in self._by_array(self.typical).items():
            if len(present := batch[name][batch.get(f"{name}_mask", slice(None))]):
                typical.copy_(present.float().mean(0).flatten())
        inputs = super()._standardise(batch, groups)
        if len(self.text) and batch["labels_mask"].any():
            targets, known = batch["labels"], batch["labels_mask"]
        else:
            column = batch["vad_mask"].sum(0).argmax()
            known = batch["vad_mask"][:, column]
            targets = batch["vad"][:, batch["vad_mask"][known].all(0)]
        widths = list(self.widths.values())
        self.shares = block_shares(inputs[known].split(widths, 1), targets[known], groups[known])
        factors = (self.shares * len(widths)).sqrt().repeat_interleave(torch.tensor(widths))
        self.scale *= factors
        return inputs.mul_(factors)

    def _zero_shot(self, inputs: Tensor, targets: Tensor, effects: Tensor) -> Tensor:
        """The prior mean of the weights: each array's scores, times one slope that all labels share."""
        from scipy.optimize import nnls

        count, first = targets.shape[1], len(self.typical)
        spread = inputs[:, first:].square().mean(0).sqrt().view(-1, count)
        units = torch.where(spread > 1e-9, effects / spread, 0)
        scores = inputs[:, first:].reshape(len(inputs), -1, count) * units
        slopes = nnls(scores.transpose(1, 2).flatten(0, 1).double(), targets.flatten().double())[0]
        units *= torch.from_numpy(slopes)[:, None]
        return torch.cat([torch.zeros(first, count), *map(torch.diag, units)])

    def _mixtures(self, effects: Tensor, sharing: float) -> tuple[Tensor, Tensor]:
        """The prior variances of mixtures of labels whose weights are independent, and those mixtures."""
        text = normalize(self.text)
        alike = (sharing * text @ text.T).fill_diagonal_(1)
        return torch.linalg.eigh(effects[:, None] * alike * effects)

    def _solve_labels(self, ridge: Ridge, targets: Tensor, penalty: float | None) -> Solution:
        """The posterior mean, at the penalty and sharing of least held-out error."""
        mean = targets.mean(0)
        prevalence = (targets.sum(0) + 0.5) / (len(targets) + 1)
        spread = (prevalence * (1 - prevalence)).sqrt()
        # Equal effects on the log-odds of all labels are, in standard deviations, smaller for the rare ones.
        effects = spread / spread.mean()
        standard = (targets - mean) / spread
        prior = self._zero_shot(ridge.centred, standard, effects)
        residuals = standard - ridge.centred @ prior
        ladder, wanted = ridge.held_out(residuals, LADDER), residuals[ridge.rows]

        trials = []
        for sharing in SHARING:
            variances, mixtures = self._mixtures(effects, sharing)
            mixed = ladder @ mixtures
            for own in PENALTIES.tolist() if penalty is None else [penalty]:
                steps = (LADDER[:, None] * variances / own).log().abs().argmin(0)
                errors = wanted - mixed[steps, :, torch.arange(len(steps))].T @ mixtures.T
                trials.append((errors, own, LADDER[steps], mixtures))
        errors, penalty, penalties, mixtures = min(trials, key=lambda trial: trial[0].square().sum())

        weight = (prior + ridge.weight(residuals @ mixtures, penalties) @ mixtures.T) * spread
        held_out = targets[ridge.rows] - errors * spread
        return Solution(weight.T, mean - ridge.mean @ weight, penalty, ridge.rows, held_out)
