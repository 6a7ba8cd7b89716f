"""Check an adapter on a tiny model of every type: `python -m tests.models.sweep [TYPE ...]`.

With no types it checks them all, and rewrites the lists in docs/models.md and the list of
the types that `attach` refuses as unchecked.
"""

import copy
import re
import signal
import sys
import tempfile
import textwrap
import warnings
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import huggingface_hub
import torch
import transformers as hf

import geoaft
from geoaft.errors import InputError
from geoaft.models import unchecked
from geoaft.models.adapter import adapters
from geoaft.models.calibration import visit_terms
from geoaft.models.sites import choose_sites, find_sites
from tests.models import shrinking, tiny
from tests.models.shrinking import NotBuilt

DOCS = Path(__file__).parents[2] / "docs" / "models.md"
MARKER = "<!-- `make sweep` writes everything below. -->"
SECONDS = 120

PASSED, TERMS_ONLY = "Pass", "Pass, without Q/K updates"
REFUSED, UNCHECKED, WRONG = "Refused", "Not checked", "Wrong"


class Outcome(NamedTuple):
    status: str
    reason: str
    """Or for a pass, which of the checks on tokens applied."""


def outcome(model_type):
    try:
        with warnings.catch_warnings(action="ignore"):
            return _check(*runnable(model_type))
    except InputError as error:
        is_refusal = re.search(" is unsupported: | bypasses ", error.problem)
        return Outcome(REFUSED if is_refusal else WRONG, str(error))
    except NotBuilt as error:
        return Outcome(UNCHECKED, str(error))


def runnable(model_type):
    """A tiny model and inputs on which it runs, unless the full-size model is refused at once."""
    try:
        kind = shrinking.model_class(model_type)
        default = shrinking.default_config(model_type)
    except Exception as error:
        raise NotBuilt(f"no default model: {error!r}") from error
    failures = []
    for config in shrinking.configs(default):
        try:
            _refuse_early(kind, config, default)
            model = shrinking.build(kind, config())
        except InputError:
            raise
        except Exception as error:
            failures.append(error)
            continue
        for batch in shrinking.batches(model):
            try:
                if _outputs(copy.deepcopy(model), batch).isfinite().all():
                    return model, batch
            except Exception as error:
                failures.append(error)
    raise NotBuilt(" | ".join(dict.fromkeys(map(str, failures))) or "no inputs suit it")


def _refuse_early(kind, config, default):
    """On the meta device. Shrinking can remove a hybrid's attention, so the full size decides."""

    def choose(config):
        model = shrinking.blank(kind, config)
        choose_sites(model, find_sites(model), geoaft.GeoAFTConfig().placement)

    try:
        choose(config())
    except Exception as error:
        choose(default)
        raise NotBuilt(f"it does not shrink: {error!r}") from error


def _check(base, batch):
    status = PASSED if all(site.query_key for site in find_sites(base)) else TERMS_ONLY
    reached = _reached(base, batch)
    options = {"dim": 4, "lora_rank": int(status == PASSED), "modules_to_save": []}
    options["allow_unchecked"] = True  # the list is an earlier sweep's
    options["towers"] = sorted({site.tower for site in reached})
    options["attention"] = sorted({site.role for site in reached})
    model = geoaft.attach(copy.deepcopy(base), geoaft.GeoAFTConfig(**options))
    start = _outputs(copy.deepcopy(base), batch)
    _same(_outputs(model, batch), start, "at the start")

    if len(reached) == len(adapters(model)):
        model = geoaft.attach(copy.deepcopy(base), geoaft.GeoAFTConfig(**options), batch)
        _check_roles(model, batch)
    _check_gradients(tiny.disturb(model), base, batch)
    trained = _outputs(model, batch)
    assert not _close(trained, start), "open gates change nothing"

    # A hybrid's convolutions may read padding, say. An adapter must add no such fault.
    checks = [c for c in (_later_tokens, _padding, _cached_decoding) if _holds(c, base, batch)]
    for check in checks:
        _same(*check(model, batch), check.__name__)
    with tempfile.TemporaryDirectory() as folder:
        geoaft.save_adapter(model, folder)
        loaded = geoaft.load_adapter(copy.deepcopy(base), folder)
    assert torch.equal(_outputs(loaded, batch), trained), "saving and loading changes the outputs"
    if status == PASSED:
        for tower in options["towers"]:
            _check_layout(base, batch, options, [site for site in reached if site.tower == tower])
    return Outcome(status, " ".join(check.__name__[1:] for check in checks))


def _reached(base, batch):
    model, reached = copy.deepcopy(base), set()
    for site in find_sites(model):
        site.module.register_forward_hook(lambda *_, name=site.name: reached.add(name))
        tiny.disturb(site.module)
    if _close(_outputs(model, batch), _outputs(copy.deepcopy(base), batch)):
        raise NotBuilt("its outputs on these inputs do not depend on its attention")
    return [site for site in find_sites(base) if site.name in reached]


def _calls(model, batch):
    """Each adapted site's first call, by name, in the order of the calls."""
    names, calls = {adapter.term: adapter.name for adapter in adapters(model)}, {}

    def note(term, call, pairs):
        calls[names[term]] = call, pairs

    torch.manual_seed(0)
    visit_terms(model, find_sites(model), batch, note)
    return calls


def _check_roles(model, batch):
    for name, (_, pairs) in _calls(model, batch).items():
        role = name.split(".")[-2]
        if role != "cross" and pairs.shape[2] == pairs.shape[3]:
            assert pairs.triu(1).any() == (role == "encoder"), f"{name} has the wrong role"


def _check_gradients(model, base, batch):
    """Wherever the model's own attention has them: none passes through a codec's quantiser."""
    base = copy.deepcopy(base)
    with torch.enable_grad():
        for each in (model, base):
            outputs = _outputs.__wrapped__(each, batch)
            (outputs * torch.randn(outputs.shape)).sum().backward()
    learning = {
        site.name
        for site in find_sites(base)
        if any(p.grad is not None for p in site.module.parameters())
    }
    assert learning, "no gradient reaches its attention"
    for adapter in (adapter for adapter in adapters(model) if adapter.name in learning):
        gradients = [p.grad for p in adapter.parameters()]
        assert all(g is not None and g.isfinite().all() for g in gradients), adapter.name


def _check_layout(base, batch, options, reached):
    """An update to the last group of heads changes their Q and K, and no other head nor V."""
    first = [site for site in reached if site.layer == 0]
    options = options | {"towers": [first[0].tower], "attention": [site.role for site in first]}
    options["layers"] = [0]
    group = max(site.heads // site.key_heads for site in first)
    config = geoaft.GeoAFTConfig(**options | {"heads": range(-group, 0)})
    model = geoaft.attach(copy.deepcopy(base), config)
    for adapter in adapters(model):
        adapter.heads = list(range(adapter.shape[0]))  # so that the calls show every head
        adapter.term = config.method.term(*adapter.shape, torch.Generator())
    before = _calls(model, batch)
    for adapter in adapters(model):
        for update, part in zip(adapter.updates, "qk", strict=True):
            update.update.up.data.normal_(std=0.2)
            old, new = before[adapter.name][0], _calls(model, batch)[adapter.name][0]
            update.update.up.data.zero_()
            for name in "qkv":
                # By direction, since some models normalise all heads together.
                a, b = (torch.nn.functional.normalize(getattr(c, name), dim=3) for c in (old, new))
                change = (a - b).square().mean((0, 2, 3)).sqrt()
                others = change[:-group] if name == part else change
                least = change[-group:].min() if name == part else 0
                assert (others <= least / 3 + 1e-5).all(), f"{adapter.name}: {part} moves {name}"
                assert name != part or least > 1e-4, f"{adapter.name}: {part} does not move"


def _later_tokens(model, batch):
    key = "decoder_input_ids" if "decoder_input_ids" in batch else "input_ids"
    changed = batch | {key: batch[key].index_fill(1, torch.tensor([shrinking.TOKENS - 1]), 3)}
    return tuple(_token_states(model, each)[0, :-1] for each in (changed, batch))


def _padding(model, batch):
    """The second example is padded on the left, which a decoder can see, and on the right."""
    real = batch["attention_mask"].bool().roll(1, 1)
    real[0] = True
    batch = batch | {"attention_mask": real.long()}
    changed = batch | {"input_ids": batch["input_ids"].where(real, 3)}
    kept = slice(None) if "decoder_input_ids" in batch else real
    return tuple(_token_states(model, each)[kept] for each in (changed, batch))


def _cached_decoding(model, batch):
    if "attention_mask" in batch:
        batch = batch | {"attention_mask": batch["attention_mask"].flip(1)}
    settings = {"output_logits": True, "return_dict_in_generate": True, "do_sample": False}
    settings |= {"max_new_tokens": 3, "eos_token_id": None, "pad_token_id": 0}
    # Whisper's own `generate` is for transcripts.
    runs = (
        hf.GenerationMixin.generate(model, **batch, **settings, use_cache=use_cache)
        for use_cache in (True, False)
    )
    return tuple(_allowed(torch.stack(run.logits)) for run in runs)


def _holds(check, base, batch):
    try:
        return _close(*check(copy.deepcopy(base), batch))
    except Exception:
        return False


@torch.no_grad()
def _token_states(model, batch):
    result = model(**batch)
    states = result["text_model_output"][0] if "text_model_output" in result else result[0]
    return _allowed(states)


@torch.no_grad()
def _outputs(model, batch):
    """Every tensor of floats that the model returns, without the rows of padding."""
    torch.manual_seed(0)  # some models mask patches at random
    result, real = model(**batch), batch.get("attention_mask")
    parts = [*result.values(), *result.get("predictor_output", {}).values()]
    tensors = [t for t in parts if torch.is_tensor(t) and t.is_floating_point()]
    if real is not None:
        tensors = [t[real.bool()] if t.shape[:2] == real.shape else t for t in tensors]
    return _allowed(torch.cat([tensor.flatten() for tensor in tensors]))


def _allowed(logits):
    """Some models forbid tokens with the lowest float, which would swamp every comparison."""
    return logits.masked_fill(logits == torch.finfo(logits.dtype).min, 0)


def _close(actual, expected):
    return bool((actual - expected).abs().max() <= 2e-4 * expected.abs().max())


def _same(actual, expected, what):
    assert _close(actual, expected), f"{what}: off by {(actual - expected).abs().max():.2g}"


@contextmanager
def _time_limit():
    class Late(BaseException):
        pass

    def stop(*_):
        raise Late

    signal.signal(signal.SIGALRM, stop)
    signal.alarm(SECONDS)
    try:
        yield
    except Late:
        raise TimeoutError(f"took over {SECONDS} s") from None
    finally:
        signal.alarm(0)


def lists(outcomes):
    """As Markdown. A refusal's reason loses its class name and its advice, so that types group."""
    groups = defaultdict(lambda: defaultdict(list))
    for model_type, (status, reason) in sorted(outcomes.items()):
        reason = re.sub(r"^\w+ is unsupported: ", "", reason.partition(";")[0])
        reason = re.sub(r"^\w+ bypasses", "some of its attention bypasses", reason)
        groups[status][reason if status == REFUSED else ""].append(f"`{model_type}`")
    lines = [f"\nChecked with transformers {hf.__version__}."]
    for status in (s for s in (PASSED, TERMS_ONLY, REFUSED, UNCHECKED, WRONG) if s in groups):
        lines.append(f"### {status} ({sum(map(len, groups[status].values()))})")
        for reason, names in sorted(groups[status].items()):
            start = f"**{reason[0].upper()}{reason[1:]}:** " if reason else ""
            lines.append(textwrap.fill(start + ", ".join(names), 120, break_on_hyphens=False))
    return "\n\n".join(lines) + "\n"


def main(chosen):
    hf.logging.set_verbosity(hf.logging.CRITICAL)
    huggingface_hub.constants.HF_HUB_OFFLINE = True  # a few default configs name a checkpoint
    torch.set_num_threads(1)
    outcomes = {}
    for model_type in chosen or shrinking.model_types():
        try:
            with _time_limit():
                found = outcome(model_type)
        except Exception as error:
            found = Outcome(WRONG, repr(error))
        outcomes[model_type] = found
        print(f"{model_type}: {found.status}. {found.reason[:300]!r}", flush=True)
    if not chosen:
        DOCS.write_text(DOCS.read_text().partition(MARKER)[0] + MARKER + "\n" + lists(outcomes))
        unverified = (name for name in outcomes if outcomes[name].status in (UNCHECKED, WRONG))
        unchecked.LIST.write_text("".join(f"{name}\n" for name in unverified))
    return any(found.status == WRONG for found in outcomes.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
