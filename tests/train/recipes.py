"""A user's recipe, with what can upset resuming: dropout, batch norm, augmentation, a fitted buffer."""

import torch
from torch import nn

from emocache.train import Recipe, Settings


class Network(nn.Module):
    def __init__(self, width, labels):
        super().__init__()
        self.register_buffer("seen", torch.zeros(0))
        self.layers = nn.Sequential(
            nn.BatchNorm1d(width), nn.Linear(width, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, labels + 3)
        )

    def forward(self, batch):
        assert self.training or "labels" not in batch
        outputs = self.layers(batch["colours"])
        return {"labels": outputs[:, 3:], "vad": outputs[:, :3] + 5}


class Small(Recipe):
    name = "small"
    arrays = ("colours",)

    class Settings(Settings):
        epochs: int = 4
        batch_size: int = 16
        learning_rate: float = 0.03

    def model(self, task):
        return Network(task.shapes["colours"][0], len(task.labels))

    def initialise(self, model, task, training):
        model.seen = torch.from_numpy(training.rows).float()
        return {"people": len(training)}

    def feed(self, model, people, training):
        def noisy(indices):
            batch = people.batch(indices)
            return batch | {"colours": batch["colours"] + torch.randn_like(batch["colours"])}

        return noisy if training else people.batch
