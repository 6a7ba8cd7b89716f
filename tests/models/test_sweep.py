"""A fixed sample of the sweep, which must also agree with the lists in the docs."""

import re

import pytest

from geoaft.models import attending
from geoaft.models.unchecked import unchecked_types
from tests.models import sweep

# Each stands for something: a cap, sinks, windows, Q/K norms, fused layers, towers, audio.
GENERATING = ["gemma2", "gpt_oss", "qwen3", "phi3"]
POPULAR = [
    "qwen2",
    "mistral",
    "gemma3",
    "olmo2",
    "smollm3",
    "xlm-roberta",
    "electra",
    "opt",
    "bart",
]


def listed(status):
    section = re.search(rf"### {status} \(\d+\)(.*?)(###|$)", sweep.DOCS.read_text(), re.DOTALL)
    return set(re.findall(r"`(\S+)`", section[1])) if section else set()


@pytest.mark.parametrize(
    ("model_type", "status", "reason"),
    [
        *((name, sweep.PASSED, "later_tokens padding cached_decoding") for name in GENERATING),
        ("modernbert", sweep.PASSED, "padding"),
        ("siglip", sweep.PASSED, "padding"),
        ("clip", sweep.PASSED, "later_tokens padding"),
        ("whisper", sweep.PASSED, "later_tokens cached_decoding"),
        ("gpt_bigcode", sweep.TERMS_ONLY, ""),
        ("mpnet", sweep.REFUSED, "no module of it uses"),
        ("git", sweep.REFUSED, "GitSelfAttention bypasses"),
        ("deepseek_v32", sweep.REFUSED, "passes `indices`"),
    ],
)
def test_a_sampled_type_passes_or_is_refused_as_the_docs_say(model_type, status, reason):
    found = sweep.outcome(model_type)
    assert found.status == status and reason in found.reason
    assert model_type in listed(status)


def test_the_docs_list_over_a_hundred_types_and_no_wrong_one():
    assert len(listed(sweep.PASSED)) >= 100 and listed(sweep.PASSED) >= set(POPULAR)
    assert not listed(sweep.WRONG)


def test_attach_refuses_the_types_that_the_docs_list_as_not_checked():
    assert unchecked_types() == listed(sweep.UNCHECKED)


@pytest.mark.parametrize(
    ("model_type", "argument"),
    [("gemma2", "softcap"), ("gpt_oss", "s_aux"), ("inkling2_text", "sinks")],
)
def test_the_sweep_notices_a_dropped_argument(model_type, argument, monkeypatch):
    translate = attending._translate
    monkeypatch.setattr(
        attending, "_translate", lambda *args, **kw: translate(*args, **kw | {argument: None})
    )
    with pytest.raises(AssertionError, match="at the start"):
        sweep.outcome(model_type)
