"""`qk_dim`: attention compares only the principal directions of its queries and keys."""

import pytest
import torch
import transformers as hf
from sklearn.decomposition import PCA
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from geoaft.errors import InputError
from geoaft.tasks.finetune.exporting import Export
from geoaft.tasks.streams import Stream
from tests.models import tiny
from tests.tasks.own import IMAGES, TEXTS, fit, method, pooled, task, validation_scores

ALL_LINEAR = {"peft_type": "LORA", "target_modules": "all-linear", "r": 2}
METHODS = {"base": {}, "geoaft": {}, "lora": {"rank": 2}, "peft": ALL_LINEAR, "full": {}}


def cut_by_scikit_learn(folder, train, validation, count):
    """Mean states, one text at a time."""
    seen, fitted = {}, {}

    def attend(module, q, k, *arguments, **options):
        cut = []
        for side, x in enumerate((q, k)):
            heads = [((module, side, n), head.double()) for n, head in enumerate(x[0])]
            for key, head in heads:
                seen.setdefault(key, []).append(head)
            if fitted:
                back = [fitted[key].inverse_transform(fitted[key].transform(h)) for key, h in heads]
                x = torch.stack([torch.as_tensor(head) for head in back]).float()[None]
            cut.append(x)
        return sdpa_attention_forward(module, *cut, *arguments, **options)

    hf.AttentionInterface.register("by_scikit_learn", attend)
    model = hf.AutoModel.from_pretrained(folder, attn_implementation="by_scikit_learn").eval()
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)

    @torch.no_grad()
    def states(texts):
        rows = (tokenizer(t, truncation=True, max_length=16, return_tensors="pt") for t in texts)
        return torch.stack([model(**row)[0][0].mean(0) for row in rows])

    states(train)
    fitted |= {key: PCA(count).fit(torch.cat(heads)) for key, heads in seen.items()}
    return states(validation)


@pytest.mark.parametrize(
    ("name", "options"), [("bert", {"layers": 1}), ("bert", {"cache": False}), ("llama", {})]
)
def test_every_method_starts_from_the_model_cut_to_its_training_texts_directions(
    home, name, options
):
    texts = task(home, "classification", data=TEXTS, model=name, qk_dim=2, **options)
    splits = (texts.dataset.inputs[texts.division[s]].tolist() for s in ("train", "validation"))
    expected = cut_by_scikit_learn(home / name, *splits, 2)
    problem = texts.problem([Stream("regime", 0)])
    copied = ALL_LINEAR | {"target_modules": ["intermediate.dense", "up_proj"]}
    copied["modules_to_save"] = ["self", "self_attn"]
    for kind, own in (*METHODS.items(), ("peft", copied)):
        found = pooled(problem.model(method(kind, **own), 0), problem.validation.feed)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    uncut = texts.changed(qk_dim=None).problem([Stream("regime", 0)])
    found = pooled(uncut.model(method("base"), 0), uncut.validation.feed)
    assert (found - expected).abs().max() > 1e-3


def test_no_update_of_q_or_k_widens_what_is_compared(home):
    texts = task(home, "classification", data=TEXTS, model="bert", qk_dim=2)
    problem = texts.problem([Stream("regime", 0)])
    model, ranks = tiny.disturb(problem.model(method(lora_rank=4), 0)), []

    def note(term, call, pairs):
        for x in (call.q, call.k):
            tokens = x.transpose(0, 1).flatten(1, 2)
            ranks.extend(torch.linalg.matrix_rank(tokens - tokens[:, :1], rtol=1e-4).tolist())

    model.visit(problem.sample(model.layers), note)
    assert set(ranks) == {2}


def test_keeping_every_direction_changes_no_fit_and_more_are_refused(home):
    images = task(home, "classification", data=IMAGES, model="dinov2", image_size=8, steps=3)
    width = images.backbone.config.hidden_size // images.backbone.config.num_attention_heads
    whole, cut = (fit(images.changed(qk_dim=n), method()) for n in (None, width))
    tiny.assert_same(validation_scores(cut)["log_loss"], validation_scores(whole)["log_loss"])
    with pytest.raises(InputError, match=f"only {width} dimensions"):
        images.changed(qk_dim=width + 1).check_data()
    with pytest.raises(InputError, match="no `qk_dim`"):
        Export(images.changed(qk_dim=2), method(), "geoaft", Stream("regime", 0))
