import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier

import geoaft
from geoaft.errors import InputError
from geoaft.registry import REGISTRY
from geoaft.tasks.jepa.representation import effective_rank, neighbour_hits
from geoaft.tasks.streams import Stream
from tests.tasks.own import IMAGES, fit, method, task

DIGITS = {"data": "digit_images", "image_size": 8, "patch_size": 2, "latent_dim": 16}


def noisy_pairs():
    target = torch.randn(64, 12)
    return target + torch.randn(64, 12) * torch.linspace(0.2, 2, 12), target


@pytest.mark.parametrize("family", REGISTRY["family"])
def test_every_family_starts_as_the_mean_squared_error(family):
    predicted, target = noisy_pairs()
    predicted.requires_grad_()
    found = geoaft.LatentDistance(family, 12)(predicted, target)
    expected = torch.nn.functional.mse_loss(predicted, target)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, predicted) for x in (found, expected)))


@pytest.mark.parametrize("family", ["lp", "mahalanobis"])
def test_an_unguarded_distance_collapses_and_the_shipped_one_does_not(family):
    def kept_spread(loss):
        """How much of its power to tell latents apart the geometry keeps in training."""
        distance = geoaft.LatentDistance(family, 12, dim=4)
        distance.residual.gate.data.fill_(1)
        distance(*noisy_pairs())
        latents = torch.randn(1, 1, 50, 12)
        before, optimiser = (
            distance.residual(latents, latents).std(),
            torch.optim.Adam(distance.parameters(), 0.02),
        )
        for _ in range(200):
            optimiser.zero_grad()
            loss(distance).backward()
            optimiser.step()
        return distance.residual(latents, latents).std() / before

    assert kept_spread(lambda distance: distance.distances(*noisy_pairs()).mean()) < 0.02
    assert kept_spread(lambda distance: distance(*noisy_pairs())) > 1


def test_the_latents_get_the_distances_gradient_and_no_push_from_other_targets():
    distance, (predicted, target) = geoaft.LatentDistance("lp", 12), noisy_pairs()
    distance.residual.gate.data.fill_(1)
    predicted.requires_grad_()
    losses = distance(predicted, target), distance.distances(predicted, target).mean()
    found, plain = (torch.autograd.grad(loss, predicted)[0] for loss in losses)
    torch.testing.assert_close(found / found.norm(), plain / plain.norm())


def test_the_penalty_keeps_the_representation_from_collapsing(home):
    def spread_of_latents(spread):  # with no moving average, collapse is the easiest way to predict
        jepa = task(home, "jepa", **DIGITS, steps=100, batch_size=32, momentum=0, spread=spread)
        fits = fit(jepa, method("base", lr=0.01))
        return fits.model.networks.represent(fits.problem.validation.patches).detach().std(0).mean()

    assert spread_of_latents(0) < spread_of_latents(1) / 4


@pytest.mark.parametrize(
    "chosen", [method(tied=True), method("pair_mlp"), method("predictor", extra_units=5)]
)
@pytest.mark.parametrize("options", [DIGITS, {"data": IMAGES, "model": "dinov2", "latent_dim": 8}])
def test_methods_share_the_start_and_the_masks_of_base(home, options, chosen):
    problem = task(home, "jepa", **options).problem([Stream("regime", 0)])
    losses = [
        problem.loss(problem.model(m, 0), next(problem.batches())) for m in (method("base"), chosen)
    ]
    torch.testing.assert_close(*losses)


def test_a_prediction_never_sees_the_hidden_patches(home):
    problem = task(home, "jepa", **DIGITS).problem([Stream("regime", 0)])
    networks, (patches, visible, hidden) = (
        problem.model(method("base"), 0).networks,
        next(problem.batches()),
    )
    spoiled = patches.scatter(1, hidden.unsqueeze(-1).expand(-1, -1, 4), 9.0)
    assert torch.equal(networks.context(patches, visible), networks.context(spoiled, visible))


def test_extra_units_add_two_rows_and_a_bias_each(home):
    jepa = task(home, "jepa", **DIGITS)
    counts = [jepa.trainable_parameters(method("predictor", extra_units=n)) for n in (0, 5)]
    assert counts[1] - counts[0] == 5 * (2 * 16 + 1)


def test_a_method_without_its_part_is_refused(home):
    with pytest.raises(InputError, match="is not a distance"):
        task(home, "jepa", **DIGITS).trainable_parameters(method("lora"))
    with pytest.raises(InputError, match="set `tied: true`"):
        task(home, "jepa", **DIGITS).trainable_parameters(method())
    with pytest.raises(InputError, match="changes a predictor, which this task lacks"):
        task(home, "prototype", data="digits").trainable_parameters(method("predictor"))


def test_neighbours_vote_as_in_scikit_learn():
    features, labels = torch.randn(300, 6) + 3, torch.arange(300) % 4
    centred = features - features[:200].mean(0)
    expected = (
        KNeighborsClassifier(10, metric="cosine")
        .fit(centred[:200], labels[:200])
        .predict(centred[200:])
    )
    found = neighbour_hits((features[:200], labels[:200]), (features[200:], labels[200:]), 4)
    assert found.tolist() == (expected == labels[200:].numpy()).tolist()


def test_effective_rank_counts_equally_used_directions():
    corners = torch.cat([torch.eye(3, 10), -torch.eye(3, 10)]) + 5
    assert effective_rank(corners).item() == pytest.approx(3, abs=1e-3)
