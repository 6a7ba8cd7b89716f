"""Losses and answers against transformers' own, one prompt at a time."""

import shutil

import pandas as pd
import pytest
import torch
import transformers as hf

from geoaft.errors import InputError
from tests.models import tiny
from tests.tasks.own import END, PROMPTS, TEXTS, fit, method, task, untrained, validation_scores
from tests.tasks.test_pretrained import whole_with_the_same_adapter

pytestmark = pytest.mark.filterwarnings("ignore")


def generation(home, model="gpt2", **options):
    return task(home, "generation", **{"data": PROMPTS, "model": model} | options)


def validation_rows(regime):
    rows = regime.division.validation
    return zip(regime.dataset.prompts[rows], regime.dataset.responses[rows], strict=True)


@pytest.mark.parametrize("name", tiny.GENERATIVE)
def test_losses_and_answers_are_transformers_own(home, name):
    regime = generation(home, name, max_new_tokens=6)
    regime.facts()
    fits = untrained(regime, method(lora_rank=1))
    auto = hf.AutoModelForSeq2SeqLM if name == "t5" else hf.AutoModelForCausalLM
    model = tiny.disturb(fits.model)
    whole = whole_with_the_same_adapter(auto, home / name, model, 2, lora_rank=1)
    tokenizer, losses, answers = hf.AutoTokenizer.from_pretrained(home / name), [], []
    for prompt, response in validation_rows(regime):
        asked = torch.tensor([tokenizer(prompt).input_ids])
        wanted = torch.tensor([[*(int(word[1:]) for word in response.split()), END]])
        made = whole.generate(asked, max_new_tokens=6, do_sample=False, eos_token_id=END)[0]
        if name == "t5":
            losses.append(whole(asked, labels=wanted).loss)
        else:
            labels = torch.cat([torch.full_like(asked, -100), wanted], 1)
            losses.append(whole(torch.cat([asked, wanted], 1), labels=labels).loss)
            made = made[asked.shape[1] :]
        answers.append(tokenizer.decode(made, skip_special_tokens=True))
    tiny.assert_same(validation_scores(fits)["loss"][0].float(), torch.stack(losses).detach())
    assert fits.problem.answers(model, fits.problem.validation) == answers
    assert any(answers)


@pytest.mark.parametrize(("name", "chat"), [("gpt2", False), ("t5", False), ("llama", True)])
def test_a_model_learns_to_answer_and_to_stop(home, name, chat):
    recipe = {"dropout": False}
    regime = generation(home, name, chat=chat, steps=40, batch_size=20, training=recipe)
    fits = fit(regime, method("full", lr=0.01))
    answers = fits.problem.answers(fits.model, fits.problem.validation)
    right = [a == b for a, (_, b) in zip(answers, validation_rows(regime), strict=True)]
    assert validation_scores(fits)["exact_match"][0].tolist() == right
    assert sum(right) > 0.7 * len(right)


def test_a_chat_is_in_the_models_template_with_the_loss_on_the_reply(home):
    regime, tokenizer = (
        generation(home, "llama", chat=True),
        hf.AutoTokenizer.from_pretrained(home / "llama"),
    )
    whole, losses = hf.AutoModelForCausalLM.from_pretrained(home / "llama"), []
    for prompt, response in validation_rows(regime):
        turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": response}]
        ids = tokenizer.apply_chat_template(turns, return_tensors="pt").input_ids
        labels = ids.clone()
        labels[0, : -1 - len(response.split())] = -100
        losses.append(whole(ids, labels=labels).loss.detach())
    found = validation_scores(untrained(regime, method("base")))["loss"]
    tiny.assert_same(found[0].float(), torch.stack(losses))


def test_a_template_that_ends_no_turn_gets_the_token_that_ends_a_text(home, tmp_path):
    shutil.copytree(home / "llama", tmp_path, dirs_exist_ok=True)
    template = "{% for turn in messages %}{{ turn.content }} {% endfor %}"
    (tmp_path / "chat_template.jinja").write_text(template)
    dialogues = generation(home, str(tmp_path), chat=True).examples("train").dialogues
    assert set(map(tuple, dialogues.responses)) == {(40, END), (41, 42, END)}


def test_a_models_own_generation_settings_change_no_answer(home, tmp_path):
    shutil.copytree(home / "gpt2", tmp_path, dirs_exist_ok=True)
    settings = {"do_sample": True, "num_beams": 3, "repetition_penalty": 9.0, "min_length": 15}
    hf.GenerationConfig(**settings, min_new_tokens=4).save_pretrained(tmp_path)
    both = (generation(home, model, steps=12) for model in ("gpt2", str(tmp_path)))
    first, second = (fit(regime, method("full", lr=0.01)) for regime in both)
    answers = [
        fits.problem.answers(fits.model, fits.problem.validation) for fits in (first, second)
    ]
    assert answers[0] == answers[1]


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (None, " 42\n", "42"),
        (r"#### (-?\d+)", "6 × 7 = 42\n#### 42 and #### 7", "42"),
        (r"\d+", "about 12, or 13", "12"),
        (r"#### (\d+)", "42 ", "42"),
    ],
)
def test_the_pattern_extracts_the_answer(home, pattern, text, expected):
    assert generation(home, answer=pattern).answer_in(text) == expected


def test_the_pattern_applies_to_the_answer_and_to_the_response(home, monkeypatch):
    for pattern, expected in ((None, 0), (r"^w4", 1)):
        fits = untrained(generation(home, answer=pattern), method("base"))
        monkeypatch.setattr(fits.problem, "answers", lambda _, s: ["w49 w3"] * len(s.responses))
        assert validation_scores(fits)["exact_match"].mean() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_tokens": 6}, "max_tokens: the prompt 'w30 w30 .*' leaves no room for its response"),
        ({"model": "t5", "max_tokens": 4}, "max_tokens: the prompt .* leaves no room"),
        ({"model": "bert"}, "model: has no decoder"),
        ({"model": "vit"}, "model: cannot read text"),
        ({"chat": True}, "chat: this model has no chat template"),
        ({"answer": "(a"}, "answer: this is not a regular expression"),
        ({"cache": True}, "cache: generating needs the whole model"),
        ({"data": TEXTS}, "this task takes prompts with responses"),
        ({"steps": 5, "training": {"epochs": 1}}, "steps: `training.epochs` sets the length too"),
    ],
)
def test_what_could_not_be_generated_is_refused_by_name(home, options, message):
    with pytest.raises(InputError, match=message):
        generation(home, **options).facts()


def test_an_empty_response_is_refused_by_its_row(home, tmp_path):
    table = pd.read_csv(home / "prompts.csv")
    table.loc[5, "answer"] = " "
    table.to_csv(tmp_path / "prompts.csv", index=False)
    with pytest.raises(InputError, match="row 7 has no response"):
        generation(tmp_path, str(home / "gpt2")).facts()
