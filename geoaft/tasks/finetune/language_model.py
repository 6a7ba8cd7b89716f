"""`language_model`: next-token loss of a decoder with adapted attention, tested by article."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.data.kinds import Articles, SplitName
from geoaft.data.splits import NAMES
from geoaft.errors import InputError
from geoaft.kernels.token_loss import token_losses
from geoaft.measures import DataFacts
from geoaft.methods.method import Method, Size
from geoaft.tasks.caching import Tensors
from geoaft.tasks.finetune.task import FineTuning, FineTuningProblem
from geoaft.tasks.frozen_forward import TokenInputs, lower_states, refuse_too_many
from geoaft.tasks.labels import LOSS
from geoaft.tasks.packing import Packed, Sequences
from geoaft.tasks.streams import Stream, batch_orders

_HEAD_STEPS, _HEAD_TOKENS, _HEAD_RATE = 300, 256, 0.1


class Windows(NamedTuple):
    sequences: Sequences
    targets: Tensor  # (tokens,): the token that follows each
    articles: Tensor  # (windows,)


class Head(nn.Module):
    """A gain and a shift before the frozen vocabulary. It lets `base` continue training too."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, states: Tensor) -> Tensor:
        return torch.addcmul(self.shift, states, self.gain)


class LanguageModel(FineTuning):
    takes = Articles
    predicts_tokens = True
    main_metric = "loss"
    metrics: ClassVar = {"loss": LOSS}

    batch_size: Size = 8
    """Windows of `max_tokens` per step."""
    scored_tokens: Annotated[int, Field(ge=1)] | None = None
    """How much of each validation and test article to score, from its start. By default, all."""

    def facts(self) -> DataFacts:
        self.check_model_reads(images=False)
        if not self.backbone.is_causal:
            raise InputError("is not a decoder, so it would see the tokens to predict", "model")
        for name in NAMES:
            texts = self.dataset.texts[self.division[name]].tolist()
            most = sum(len(text.encode()) + 2 for text in texts)
            refuse_too_many(self.backbone, most, partial(self._tokens, texts))
            for word in (text for text in texts if len(text.split(maxsplit=1)) < 2):
                if self._tokens([word]) < 2:
                    raise InputError(f"the article {word!r} has nothing to predict", "data")
        return super().facts()

    def _tokens(self, texts: list[str]) -> int:
        return sum(map(len, self.backbone.tokenizer(texts, verbose=False).input_ids))

    def timing_proxy(self) -> Self:
        splits = self.splits.model_copy(update={"max_train": 1, "max_validation": 1})
        return self.changed(splits=splits, scored_tokens=self.max_tokens)

    def scoring_steps(self) -> float:
        characters = sum(map(len, self.dataset.texts[self.division.test])) / len(self.division.test)
        tokens = min(self.scored_tokens or characters, characters / 4)
        return super().scoring_steps() * tokens / self.max_tokens

    def problem(self, streams: Sequence[Stream]) -> "Predicting":
        return Predicting(self, streams, self.windows("train"), self.windows("validation"))

    def test_split(self, problem: "Predicting") -> Windows:
        return self.windows("test")

    def blank_head(self) -> Head:
        return Head(self.backbone.config.hidden_size)

    def windows(self, split: SplitName) -> Windows:
        rows, most = self.division[split], None if split == "train" else self.scored_tokens
        found = self.disk_cached(
            ["windows", self.depth, most], rows, lambda: self._cut(self.dataset.texts[rows], most)
        )
        sequences = Sequences(found["states"], found["lengths"], self.device)
        return Windows(sequences, found["targets"].to(self.device), found["articles"])

    def _cut(self, texts: Any, most: int | None) -> Tensors:
        """Windows do not overlap or span articles. Only an article's first token is no target."""
        windows, targets, articles = [], [], []
        for article, ids in enumerate(
            self.backbone.tokenizer(texts.tolist(), verbose=False).input_ids
        ):
            ids = ids[: most and most + 1]
            starts = range(0, len(ids) - 1, self.max_tokens)
            windows += [ids[start : min(start + self.max_tokens, len(ids) - 1)] for start in starts]
            targets += ids[1:]
            articles += [article] * len(starts)
        found = lower_states(self.backbone, TokenInputs({"input_ids": windows}), self.depth)
        return found | {"targets": torch.tensor(targets), "articles": torch.tensor(articles)}


class Predicting(FineTuningProblem):
    """The head starts as trained on the unadapted model, so no adapter is credited with that."""

    def __init__(
        self, task: LanguageModel, streams: Sequence[Stream], train: Windows, validation: Windows
    ) -> None:
        super().__init__(task, streams, train.sequences)
        self.train, self.validation = train, validation
        windows = min(task.batch_size, len(train.sequences))
        self.examples_per_step = round(windows * len(train.targets) / len(train.sequences))

    def head(self) -> nn.Module:
        task, head = self.task, self.task.blank_head()
        head.load_state_dict(
            task.disk_cached(["head", task.depth], task.division.train, self._fit_start)
        )
        return head

    def loss(self, model: Any, batch: tuple[Tensor, Packed]) -> Tensor:
        return self._losses(model, batch[1], self.train).mean()

    def evaluate(self, model: Any, split: Windows) -> dict[str, Tensor]:
        """Each article's mean loss per token, in nats."""
        owners = split.articles.repeat_interleave(split.sequences.lengths)
        losses = torch.empty(len(owners), dtype=torch.float64)
        for _, packed in split.sequences.chunks():
            tokens = packed.sources[packed.owners >= 0].cpu()
            losses[tokens] = self._losses(model, packed, split).cpu().double()
        return {"loss": (owners.bincount(losses) / owners.bincount()).unsqueeze(0)}

    def _losses(self, model: Any, packed: Packed, split: Windows) -> Tensor:
        real = packed.owners >= 0
        states = model.head(model(packed)[real])
        targets = split.targets[packed.sources[real]]
        return token_losses(states, self.task.backbone.vocabulary, targets)

    @torch.enable_grad()
    def _fit_start(self) -> Tensors:
        unadapted = self.adapted(Method(), self.task.blank_head(), torch.Generator())
        steps = min(_HEAD_STEPS, len(self.sequences))
        windows = max(1, _HEAD_TOKENS // self.task.max_tokens)
        optimiser = torch.optim.Adam(unadapted.head.parameters(), _HEAD_RATE)
        decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for (order,) in islice(batch_orders([Stream("", 0)], len(self.sequences), windows), steps):
            optimiser.zero_grad()
            self.loss(unadapted, (order, self.sequences.pack(order))).backward()
            optimiser.step()
            decay.step()
        return dict(unadapted.head.cpu().state_dict())
