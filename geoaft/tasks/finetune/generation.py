"""`generation`: train on responses to prompts, and score the model's own greedy answers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Annotated, Any, ClassVar, NamedTuple

import torch
from pydantic import AfterValidator
from torch import Tensor, nn

from geoaft.data.kinds import Prompted, SplitName
from geoaft.data.splits import NAMES
from geoaft.errors import InputError
from geoaft.methods.method import Size
from geoaft.tasks.caching import Tensors, memoized
from geoaft.tasks.finetune.dialogues import Dialogues
from geoaft.tasks.finetune.feeds import Feed
from geoaft.tasks.finetune.task import FineTuning, FineTuningProblem
from geoaft.tasks.labels import LOSS, SHARE
from geoaft.tasks.streams import Stream

_PROMPTS_AT_ONCE = 64
_GREEDY = {
    "do_sample": False,
    "num_beams": 1,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "min_new_tokens": 0,
}
"""In place of whatever a model's own generation config says."""


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise InputError(f"this is not a regular expression: {error}") from None
    return text


def _never(cache: bool) -> bool:
    if cache:
        raise InputError("generating needs the whole model; remove the key")
    return cache


class Questions(NamedTuple):
    feed: Feed
    dialogues: Dialogues
    responses: list[str]


class Generation(FineTuning[Prompted]):
    takes = Prompted
    predicts_tokens = True
    main_metric = "exact_match"
    metrics: ClassVar = {"exact_match": SHARE, "loss": LOSS}

    cache: Annotated[bool, AfterValidator(_never)] = False
    batch_size: Size = 8
    chat: bool = False
    """Whether to put each prompt and response in the model's chat template."""
    max_new_tokens: Size | None = None
    """By default, twice the longest training response, as far as `max_tokens` allows."""
    answer: Annotated[str, AfterValidator(_pattern)] | None = None
    """A regular expression. Its first match, or that match's first group, is what is compared."""

    def check_data(self) -> None:
        self.encoder.check_reads(images=False)
        if not self.backbone.is_causal:
            raise InputError("has no decoder, so it cannot generate", "model")
        for name in NAMES:
            self._check_room(name)
        super().check_data()

    def _check_room(self, split: SplitName) -> None:
        dialogues = self.examples(split).dialogues
        texts = self.dataset.prompts[self.division[split]]
        for text, prompt, response in zip(
            texts, dialogues.prompts, dialogues.responses, strict=True
        ):
            sizes = (len(prompt), len(response))
            if (needed := sum(sizes) if dialogues.start is None else max(sizes)) > self.max_tokens:
                raise InputError(
                    f"the prompt {text!r:.60} leaves no room for its response: they need "
                    f"{needed} tokens; raise this, or shorten them",
                    "max_tokens",
                )

    def scoring_steps(self) -> float:
        return 4 * super().scoring_steps()

    def problem(self, streams: Sequence[Stream]) -> GenerationProblem:
        return GenerationProblem(self, streams)

    def blank_head(self) -> nn.Module:
        return nn.Identity()

    @memoized
    def examples(self, split: SplitName) -> Questions:
        rows, data = self.division[split], self.dataset
        prompts, responses = data.prompts[rows].tolist(), data.responses[rows].tolist()
        dialogues = Dialogues.of(self.backbone, prompts, responses, self.chat)
        return Questions(Feed(lambda: dialogues, lambda _: {}, self.device), dialogues, responses)

    def answer_in(self, text: str) -> str:
        """Without its outer white space. A text in which the pattern is not found stands whole."""
        if self.answer and (match := re.search(self.answer, text)):
            text = match[min(1, match.re.groups)] or ""
        return text.strip()


class GenerationProblem(FineTuningProblem):
    task: Generation

    def __init__(self, task: Generation, streams: Sequence[Stream]) -> None:
        self.train, self.validation = task.examples("train"), task.examples("validation")
        super().__init__(task, streams, len(self.train.responses))
        self.examples_per_step = min(task.batch_size, self.examples)
        responses = self.train.dialogues.responses
        self.max_new_tokens = task.max_new_tokens or 2 * max(map(len, responses))
        # A chat template may end a turn with another token than the one that ends a text.
        self.ends = sorted({task.backbone.tokenizer.eos_token_id, *(ids[-1] for ids in responses)})

    def head(self) -> nn.Module:
        return nn.Identity()

    def exported_head(self, model: Any) -> tuple[Tensors, dict[str, Any]]:
        settings = self.task.model_dump(include={"chat", "answer", "max_tokens"})
        return {}, settings | {"generate": self._settings(self.max_new_tokens)}

    def loss(self, model: Any, batch: Tensor) -> Tensor:
        return self._losses(model, self.train, batch)[0].mean()

    def evaluate(self, model: Any, split: Questions) -> dict[str, Tensor]:
        """`loss` is each response's mean per token, in nats."""
        losses = torch.empty(len(split.responses), dtype=torch.float64)
        for chosen, _ in split.feed.below(None).chunks():
            each, owners = (x.cpu() for x in self._losses(model, split, chosen))
            losses[chosen] = owners.bincount(each.double()) / owners.bincount()
        pairs = zip(self.answers(model, split), split.responses, strict=True)
        right = [self.task.answer_in(ours) == self.task.answer_in(theirs) for ours, theirs in pairs]
        return {"exact_match": torch.tensor([right]).float(), "loss": losses.unsqueeze(0)}

    def answers(self, model: Any, split: Questions) -> list[str]:
        prompts, found = split.dialogues.prompts, [""] * len(split.responses)
        for chosen in _of_equal_length(prompts):
            ids = torch.tensor([prompts[n] for n in chosen], device=self.task.device)
            echoed = ids.shape[1] * (split.dialogues.start is None)
            settings = self._settings(min(self.max_new_tokens, self.task.max_tokens - echoed))
            made = model.network.generate(
                input_ids=ids, attention_mask=torch.ones_like(ids), **settings
            )
            # An encoder's answer follows the decoder's start token, and not the prompt.
            for n, row in zip(chosen, made[:, echoed or 1 :].tolist(), strict=True):
                answer = list(takewhile(lambda token: token not in self.ends, row))
                found[n] = self.task.backbone.tokenizer.decode(answer, skip_special_tokens=True)
        return found

    def _settings(self, max_new_tokens: int) -> dict[str, Any]:
        ends = {"eos_token_id": self.ends, "pad_token_id": self.ends[0]}
        return _GREEDY | ends | {"max_new_tokens": max_new_tokens}

    def _losses(self, model: Any, split: Questions, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """The loss of each token of the responses, and the place in `chosen` of its owner."""
        wanted, targets = (x.to(self.task.device) for x in split.dialogues.targets(chosen.tolist()))
        logits = model.logits(split.feed.below(None).pack(chosen).states, wanted)
        losses = nn.functional.cross_entropy(logits, targets, reduction="none")
        return losses, wanted.nonzero()[:, 0]


def _of_equal_length(prompts: list[list[int]]) -> Iterator[list[int]]:
    """With no padding, an answer does not depend on the prompts beside it."""
    groups = defaultdict(list)
    for number, ids in enumerate(prompts):
        groups[len(ids)].append(number)
    for group in groups.values():
        yield from (
            group[at : at + _PROMPTS_AT_ONCE] for at in range(0, len(group), _PROMPTS_AT_ONCE)
        )
