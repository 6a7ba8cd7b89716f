"""Prompts and responses as tokens, for a decoder or for an encoder and a decoder."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from geoaft.errors import InputError
from geoaft.tasks.frozen_forward import Inputs

_NO_TARGET = -100


class Dialogues(Inputs):
    def __init__(
        self, prompts: list[list[int]], responses: list[list[int]], start: int | None
    ) -> None:
        """`start` is the decoder's first token, where the prompts go to an encoder."""
        self.prompts, self.responses, self.start = prompts, responses, start
        pairs = zip(prompts, responses, strict=True)
        self.lengths = torch.tensor([len(p) + (len(r) - 1) * (start is None) for p, r in pairs])

    @classmethod
    def of(cls, backbone: Any, prompts: list[str], responses: list[str], chat: bool) -> Dialogues:
        """Each response ends with the token that should end it."""
        tokenizer, config = backbone.tokenizer, backbone.config
        if (end := tokenizer.eos_token_id) is None:
            raise InputError("its tokenizer has no token that ends a text", "model")
        start, ends = None, {end}
        if chat:
            if config.is_encoder_decoder or not tokenizer.chat_template:
                raise InputError("this model has no chat template; remove the key", "chat")
            asked, answered = _in_template(tokenizer, prompts, responses)
            ends |= tokenizer.added_tokens_decoder.keys() - {tokenizer.unk_token_id}
        elif config.is_encoder_decoder:
            asked = tokenizer(prompts, verbose=False).input_ids
            answered = tokenizer(text_target=responses, verbose=False).input_ids
            if (start := getattr(config, "decoder_start_token_id", None)) is None:
                raise InputError("its config has no `decoder_start_token_id`; add one", "model")
        else:
            asked = tokenizer([f"{prompt}\n" for prompt in prompts], verbose=False).input_ids
            answered = tokenizer(responses, add_special_tokens=False, verbose=False).input_ids
        return cls(asked, [ids + [end] * ends.isdisjoint(ids[-1:]) for ids in answered], start)

    def batch(self, chosen: list[int]) -> dict[str, Any]:
        if self.start is None:
            return _padded("", [self.prompts[n] + self.responses[n][:-1] for n in chosen])
        shifted = [[self.start, *self.responses[n][:-1]] for n in chosen]
        return _padded("", [self.prompts[n] for n in chosen]) | _padded("decoder_", shifted)

    def targets(self, chosen: list[int]) -> tuple[Tensor, Tensor]:
        """Where in a batch the decoder must predict a token of a response, and those tokens."""
        before = [(len(self.prompts[n]) - 1) * (self.start is None) for n in chosen]
        rows = [[_NO_TARGET] * k + self.responses[n] for k, n in zip(before, chosen, strict=True)]
        table = pad_sequence([torch.tensor(row) for row in rows], True, _NO_TARGET)
        return table != _NO_TARGET, table[table != _NO_TARGET]


def _padded(prefix: str, rows: list[list[int]]) -> dict[str, Tensor]:
    ids = [torch.tensor(row) for row in rows]
    mask = pad_sequence([torch.ones_like(row) for row in ids], batch_first=True)
    return {
        f"{prefix}input_ids": pad_sequence(ids, batch_first=True),
        f"{prefix}attention_mask": mask,
    }


def _in_template(
    tokenizer: Any, prompts: list[str], responses: list[str]
) -> tuple[list[list[int]], list[list[int]]]:
    """The prompt as the user's turn, and the rest of the assistant's turn."""
    asked, answered = [], []
    for prompt, response in zip(prompts, responses, strict=True):
        turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": response}]
        opening = tokenizer.apply_chat_template(
            turns[:1], tokenize=False, add_generation_prompt=True
        )
        whole = tokenizer.apply_chat_template(turns, tokenize=False)
        if not whole.startswith(opening):
            raise InputError(
                "this model's template does not continue a prompt with its response", "chat"
            )
        asked.append(opening)
        answered.append(whole.removeprefix(opening).rstrip())
    encode = partial(tokenizer, add_special_tokens=False, verbose=False)
    return encode(asked).input_ids, encode(answered).input_ids
