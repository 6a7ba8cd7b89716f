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
from geoaft.measures import Metric
from geoaft.methods.method import Method, Size
from geoaft.metrics.jackknife import PREDICTION, TARGET
from geoaft.tasks.caching import Tensors, memoized
from geoaft.tasks.finetune.feeds import Feed
from geoaft.tasks.finetune.task import FineTuning, FineTuningProblem
from geoaft.tasks.frozen_forward import TokenInputs, lower_states, refuse_too_many
from geoaft.tasks.labels import LOSS
from geoaft.tasks.packing import Packed
from geoaft.tasks.streams import Stream, batch_orders

_HEAD_STEPS, _HEAD_TOKENS, _HEAD_RATE = 300, 256, 0.1


class Windows(NamedTuple):
    feed: Feed
    targets: Tensor  # (tokens,): the token that follows each
    articles: Tensor  # (windows,)


class Head(nn.Module):
    """A gain and a shift before the frozen vocabulary. It lets `base` continue training too."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, states: Tensor) -> Tensor:
        return torch.addcmul(self.shift, states, self.gain)


class LanguageModel(FineTuning[Articles]):
    takes = Articles
    predicts_tokens = True
    main_metric = "loss"
    metrics: ClassVar = {
        "loss": LOSS,
        "perplexity": Metric(higher_is_better=False, aggregation="perplexity"),
    }

    batch_size: Size = 8
    """Windows of `max_tokens` per step."""
    scored_tokens: Annotated[int, Field(ge=1)] | None = None
    """How much of each validation and test article to score, from its start. By default, all."""

    def check_data(self) -> None:
        self.encoder.check_reads(images=False)
        if self.backbone.config.is_encoder_decoder or not self.backbone.is_causal:
            raise InputError("is not a decoder, so it would see the tokens to predict", "model")
        for name in NAMES:
            texts = self.dataset.texts[self.division[name]].tolist()
            if self.cache:
                most = sum(len(text.encode()) + 2 for text in texts)
                refuse_too_many(self.backbone, most, partial(self._tokens, texts))
            for word in (text for text in texts if len(text.split(maxsplit=1)) < 2):
                if self._tokens([word]) < 2:
                    raise InputError(f"the article {word!r} has nothing to predict", "data")
        super().check_data()

    def _tokens(self, texts: list[str]) -> int:
        return sum(map(len, self.backbone.tokenizer(texts, verbose=False).input_ids))

    def timing_proxy(self) -> Self:
        splits = self.splits.model_copy(update={"max_train": 1, "max_validation": 1})
        return self.changed(splits=splits, scored_tokens=self.max_tokens)

    def scoring_steps(self) -> float:
        characters = sum(map(len, self.dataset.texts[self.division.test])) / len(self.division.test)
        tokens = min(self.scored_tokens or characters, characters / 4)
        return super().scoring_steps() * tokens / self.max_tokens

    def batches_per_epoch(self) -> float:
        return len(self.examples("train").articles) / self.batch_size

    def problem(self, streams: Sequence[Stream]) -> LanguageModelProblem:
        return LanguageModelProblem(self, streams)

    def blank_head(self) -> Head:
        return Head(self.backbone.config.hidden_size)

    @memoized
    def examples(self, split: SplitName) -> Windows:
        rows, most = self.division[split], None if split == "train" else self.scored_tokens
        cut = self.encoder.disk_cached(
            ["windows", most], rows, lambda: self._cut(self.dataset.texts[rows], most)
        )

        def inputs() -> TokenInputs:
            windows = cut["ids"].split(cut["lengths"].tolist())
            return TokenInputs({"input_ids": [window.tolist() for window in windows]})

        def states(layers: int) -> Tensors:
            return self.encoder.disk_cached(
                ["states", layers, most],
                rows,
                lambda: lower_states(self.backbone, inputs(), layers),
            )

        return Windows(
            Feed(inputs, states, self.device), cut["targets"].to(self.device), cut["articles"]
        )

    def _cut(self, texts: Any, most: int | None) -> Tensors:
        """Windows do not overlap or span articles. Only an article's first token is no target."""
        found: dict[str, list[int]] = {
            name: [] for name in ("ids", "targets", "lengths", "articles")
        }
        tokens = self.backbone.tokenizer(texts.tolist(), verbose=False).input_ids
        for article, whole in enumerate(tokens):
            ids = whole[: most and most + 1]
            starts = range(0, len(ids) - 1, self.max_tokens)
            found["ids"] += ids[:-1]
            found["targets"] += ids[1:]
            found["lengths"] += [min(self.max_tokens, len(ids) - 1 - start) for start in starts]
            found["articles"] += [article] * len(starts)
        return {name: torch.tensor(values) for name, values in found.items()}


class LanguageModelProblem(FineTuningProblem):
    """The head starts as trained on the unadapted model, so no adapter is credited with that."""

    task: LanguageModel

    def __init__(self, task: LanguageModel, streams: Sequence[Stream]) -> None:
        self.train, self.validation = task.examples("train"), task.examples("validation")
        super().__init__(task, streams, len(self.train.articles))
        windows = min(task.batch_size, self.examples)
        self.examples_per_step = round(windows * len(self.train.targets) / self.examples)

    def head(self) -> nn.Module:
        head = self.task.blank_head()
        head.load_state_dict(self.start)
        return head

    def fit_start(self) -> Tensors:
        task = self.task
        return task.encoder.disk_cached(["head", task.cache], task.division.train, self._train_head)

    def exported_head(self, model: Any) -> tuple[Tensors, dict[str, Any]]:
        return dict(model.head.state_dict()), {"max_tokens": self.task.max_tokens}

    def loss(self, model: Any, batch: Tensor) -> Tensor:
        return self._losses(model, self.feed.below(model.layers).pack(batch), self.train).mean()

    def evaluate(self, model: Any, split: Windows) -> dict[str, Tensor]:
        """Each article's mean loss per token in nats, and its tokens, for the perplexity."""
        sequences = split.feed.below(model.layers)
        owners = split.articles.repeat_interleave(sequences.lengths)
        losses = torch.empty(len(owners), dtype=torch.float64)
        for _, packed in sequences.chunks():
            tokens = packed.sources[packed.owners >= 0].cpu()
            losses[tokens] = self._losses(model, packed, split).cpu().double()
        means = (owners.bincount(losses) / owners.bincount()).unsqueeze(0)
        return {"loss": means, PREDICTION: means, TARGET: owners.bincount().double().unsqueeze(0)}

    def _losses(self, model: Any, packed: Packed, split: Windows) -> Tensor:
        real = packed.owners >= 0
        targets = split.targets[packed.sources[real]]
        if model.layers is None:
            return nn.functional.cross_entropy(
                model.logits(packed.states, real), targets, reduction="none"
            )
        states = model.head(model(packed)[real]).float()
        with torch.autocast(states.device.type, enabled=False):
            return token_losses(states, self.task.backbone.vocabulary, targets)

    @torch.enable_grad()
    def _train_head(self) -> Tensors:
        head = self.task.blank_head().to(self.task.device)
        unadapted = self.task.build(Method(), head, torch.Generator(), None)
        steps = min(_HEAD_STEPS, self.examples)
        windows = max(1, _HEAD_TOKENS // self.task.max_tokens)
        optimiser = torch.optim.Adam(head.parameters(), _HEAD_RATE)
        decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for (order,) in islice(batch_orders([Stream("", 0)], self.examples, windows), steps):
            optimiser.zero_grad()
            self.loss(unadapted, order).backward()
            optimiser.step()
            decay.step()
        return dict(head.cpu().state_dict())
