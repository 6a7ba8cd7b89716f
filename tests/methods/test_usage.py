"""A method that a task would run as `base`, wholly or in part, is refused."""

import pytest
import torch
from torch import nn

from geoaft.errors import InputError
from geoaft.methods.lora import LoRA
from geoaft.methods.method import Method
from geoaft.methods.scorer import Scorer
from geoaft.tasks.synthetic.task import Synthetic
from tests.tasks.conftest import home  # noqa: F401
from tests.tasks.own import IMAGES, TEXTS, fit, method, task


class Biases(Method):
    def wrap(self, model, generator):
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(name.endswith("bias"))
        return model


class BiasesBesideLoRA(LoRA, Biases):
    pass


class Halving(Method):
    def wrap(self, model, generator):
        next(m for m in model.modules() if isinstance(m, nn.Linear)).weight.data /= 2
        return model


class Idle(Method):
    def wrap(self, model, generator):
        return model


class Empty(Method):
    pass


REGIMES = {
    "prototype": {"data": TEXTS, "model": "bert", "latent_dim": 8},
    "classification": {"data": TEXTS, "model": "bert", "latent_dim": 3, "steps": 2},
    "jepa": {"data": IMAGES, "patch_size": 4, "latent_dim": 16},
}


@pytest.fixture
def regime(home):  # noqa: F811
    return lambda kind: task(home, kind, **REGIMES[kind])


@pytest.mark.parametrize("chosen", [Biases, BiasesBesideLoRA])
@pytest.mark.parametrize("kind", ["prototype", "jepa"])
def test_a_wrap_is_refused_where_there_are_no_layers(regime, kind, chosen):
    with pytest.raises(InputError, match="changes a model's layers, which this task lacks"):
        regime(kind).trainable_parameters(chosen())


@pytest.mark.parametrize("kind", REGIMES)
def test_only_base_may_build_nothing(regime, kind):
    assert regime(kind).trainable_parameters(method("base")) >= 0
    with pytest.raises(InputError, match="would run as `base`"):
        regime(kind).trainable_parameters(Empty())


def test_a_predictor_with_no_option_is_refused(regime):
    with pytest.raises(InputError, match="would run as `base`"):
        regime("jepa").trainable_parameters(method("predictor"))


def test_a_wrap_must_change_the_model_but_need_not_train(regime):
    texts = regime("classification")
    head = texts.trainable_parameters(method("base"))
    assert texts.trainable_parameters(Halving()) == head
    with pytest.raises(InputError, match="`wrap` changes nothing"):
        texts.trainable_parameters(Idle())


def test_a_wrap_is_counted_without_the_embeddings_that_cannot_train(regime):
    texts = regime("classification")
    biases = 2 * (7 * 32 + 48)  # each layer's Q, K, V, two outputs, two norms and its hidden layer
    assert (
        texts.trainable_parameters(Biases()) == texts.trainable_parameters(method("base")) + biases
    )
    trained = fit(texts, Biases()).model.network
    assert sum(p.numel() for p in trained.parameters() if p.requires_grad) == biases


@pytest.mark.parametrize(
    ("dropped", "part"), [(["term"], "term"), (["query_update", "key_update"], "update")]
)
def test_a_part_that_a_task_leaves_out_is_named(dropped, part):
    class Partial(Synthetic):
        def blank_model(self, method):
            scorer = Scorer(method, 64, False, torch.Generator())
            for name in dropped:
                setattr(scorer, name, None)
            return scorer

    with pytest.raises(InputError, match=f"would ignore its `{part}`"):
        Partial.model_construct().trainable_parameters(method(dim=32, lora_rank=1))
