"""Losses that leave out missing annotations. Each is a mean, and zero if nothing is annotated."""

from torch import Tensor
from torch.nn import functional


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def cross_entropy(logits: Tensor, targets: Tensor, single_label: bool) -> Tensor:
    """For each person: of a softmax over the labels, or else summed over one sigmoid a label."""
    if single_label:
        return functional.cross_entropy(logits, targets, reduction="none")
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(1)


def vad_loss(predicted: Tensor, targets: Tensor, mask: Tensor, spread: Tensor) -> Tensor:
    """Smooth L1 in units of `spread`, so that the data's own scale does not matter."""
    return masked_mean(
        functional.smooth_l1_loss(predicted / spread, targets / spread, reduction="none"), mask
    )
