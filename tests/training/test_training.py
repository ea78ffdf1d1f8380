from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from typer.testing import CliRunner

import unmurk
from unmurk.cli.app import app
from unmurk.media.stills import Still, read_still, write_still
from unmurk.models.drmir.reference import Reference
from unmurk.models.weights import load_model
from unmurk.training import courses, loop, metrics
from unmurk.training.contents import Contents
from unmurk.training.data import Library
from unmurk.training.folders import paired_sets
from unmurk.training.recipes import FINE_TUNING, MODELS, Recipe, read_recipe
from unmurk.training.schedule import Schedule

RECIPES = Path(__file__).parents[2] / "recipes"
SMALL_RECIPE = """
model = "pyramid"
[config]
base_widths = [16, 16]
[pyramid]
steps = 80
learning_rate = 0.005
batch = 6
[footage]
steps = 2
learning_rate = 0.0001
"""
CPU = torch.device("cpu")


def save(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_still(path, Still(np.ascontiguousarray(picture)))


@pytest.fixture
def data(tmp_path, clean, hazy):
    for index in range(3):
        part = np.s_[:96, 120 * index : 120 * index + 128]
        save(tmp_path / f"clean/{index}.png", clean[part])
        save(tmp_path / f"haze/own/Hazy/Shot{index}.PNG", hazy[part])
        save(tmp_path / f"haze/own/GT/shot{index}.jpg", clean[part])
    return tmp_path


def save_pairs(root, halves, degraded, clean, count=4):
    for index in range(count):
        part = np.s_[100:228, 90 * index : 90 * index + 160]
        for half, picture in zip(halves, (degraded, clean), strict=True):
            save(root / half / f"{index}.png", picture[part])
    return root


def train(*arguments):
    return CliRunner().invoke(app, ["train", *map(str, arguments)])


def reported(output):
    """Return the scores before and after, by set."""
    rows = output.split("on the pictures held out")[1].splitlines()[1:]
    rows = [row.split(maxsplit=2) for row in rows if row.strip()[0].isdigit()]
    return {name: (float(before), float(after)) for before, after, name in rows}


@pytest.mark.parametrize("name", ["pyramid", "drm-ir", "classifier"])
def test_a_stopped_run_ends_with_the_same_weights(data, monkeypatch, name):
    monkeypatch.setattr(loop, "_SECONDS_PER_CHECKPOINT", 0)
    schedule = Schedule(steps=3, learning_rate=0.05, batch=2, uses=2, seed=3)
    recipe = Recipe(name, dict.fromkeys(FINE_TUNING[name], schedule))
    library = Library.read(Contents.of(data), fine_tuning=True)
    whole, resumed = data / "whole.safetensors", data / "resumed.safetensors"
    last_stage, steps = list(recipe.stages)[-1], []

    def run(output, report):
        model = courses.starting_model(recipe)
        courses.follow(recipe, model, library, CPU, output, report)

    def stop(stage, _report):
        if stage == last_stage:
            raise KeyboardInterrupt

    run(whole, lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        run(resumed, stop)
    assert not resumed.exists()
    run(resumed, lambda _, report: steps.append(report.step))

    assert steps == [2, 3]
    assert whole.read_bytes() == resumed.read_bytes()
    assert not list(data.glob("*.resume"))
    start = courses.starting_model(recipe).state_dict()
    changed = [k for k, v in load_file(whole).items() if (v != start[k]).any()]
    assert changed
    assert not [key for key in changed if "stem" in key or "stages" in key]


def test_the_starting_weights_keep_their_share(data):
    library = Library.read(Contents.of(data), fine_tuning=True)

    def moved(kept):
        recipe = Recipe("pyramid", {"pyramid": Schedule(2, 0.05, batch=2, kept=kept)})
        model = courses.starting_model(recipe)
        start = model.base_net.unet.head.weight.detach().clone()
        courses.follow(recipe, model, library, CPU, data / "own.safetensors")
        return model.base_net.unet.head.weight - start

    assert moved(0).abs().max() > 1e-4
    torch.testing.assert_close(moved(0.75), moved(0) / 4, atol=1e-6, rtol=0)


def test_a_checkpoint_serves_only_the_run_that_left_it(data, monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    command = data, data / "own.safetensors", "--steps", 1
    with monkeypatch.context() as patch:
        patch.setattr(courses, "save_model", stop)
        assert "run the same command again" in train(*command).stderr

    assert "left by a run with other starting" in train(*command, "--scratch").stderr
    (data / "clean/2.png").rename(data / "clean/2.off")
    assert "left by a run with other pictures" in train(*command).stderr
    (data / "clean/2.off").rename(data / "clean/2.png")
    assert train(*command).exit_code == 0


def test_no_gain_on_clean_pictures_alone_is_said(data):
    weights = data / "own.safetensors"
    result = train(data / "clean", weights, "--steps", 1, "--learning-rate", 0)
    assert "no better on synthetic haze" in result.output


@given(st.integers(1, 16), st.integers(0, 500))
def test_a_step_takes_a_batch_that_is_at_hand(uses, step):
    schedule = Schedule(1000, 1e-3, uses=uses)
    now, then = schedule.batches_at_hand(step), schedule.batches_at_hand(step + 1)

    assert schedule.batch_at(step) in now
    assert then.start >= now.start
    assert then.stop - now.stop in (0, 1)


def test_the_rate_is_held_and_then_falls_over_its_share():
    schedule = Schedule(1000, 1.0, falling=0.2)
    rates = [schedule.rate_at(step) for step in (100, 800, 900, 1000)]

    assert rates == pytest.approx([1, 1, 0.5, 0])
    assert [schedule.is_late(step) for step in (799, 800)] == [False, True]


def test_fine_tuning_on_pairs_learns_their_look(tmp_path, hazy, clean, psnr):
    liked = (clean * [1, 0.8, 0.55]).astype(np.uint8)
    pairs = save_pairs(tmp_path / "own", ("Hazy", "GT"), hazy, liked)
    weights = tmp_path / "own.safetensors"

    result = train(pairs, weights, "--steps", 40, "--learning-rate", 0.001)

    assert "training pyramid on 3 haze pairs" in result.output
    before, after = reported(result.output)["own"]
    assert after > before + 1
    held_out = [read_still(pairs / half / "1.png").pixels for half in ("Hazy", "GT")]
    dehazed = unmurk.dehaze(held_out[0], weights=weights)
    assert psnr(dehazed, held_out[1]) == pytest.approx(after, abs=0.3)


def test_a_recipe_trains_from_scratch_on_clean_pictures(data, hazy, clean, psnr):
    weights, recipe = data / "own.safetensors", data / "small.toml"
    recipe.write_text(SMALL_RECIPE)

    result = train(data / "clean", weights, "--recipe", recipe)

    assert set(reported(result.output)) == {"synthetic haze", "clean"}
    assert load_model(MODELS["pyramid"], weights).config.base_widths == (16, 16)
    assert psnr(unmurk.dehaze(hazy, weights=weights), clean) > psnr(hazy, clean) + 0.3


@pytest.mark.parametrize("halves", [("low", "high"), ("input", "target")])
def test_dark_pairs_go_to_drm_ir(tmp_path, dark, clean, halves):
    contents = Contents.of(save_pairs(tmp_path, halves, dark, clean))

    assert [each.task for each in contents.sets] == ["low-light"]
    assert contents.model_needed(None) == "drm-ir"
    with pytest.raises(unmurk.UnmurkError, match=r"low-light pairs.*--model drm-ir"):
        contents.check_teaches("pyramid")


def test_hazy_pictures_alone_are_not_taken_for_clean(tmp_path, hazy, clean):
    save_pairs(tmp_path, ("hazy", "hazy/more"), hazy, hazy)
    with pytest.raises(unmurk.UnmurkError, match="hazy: no folder of targets"):
        Contents.of(tmp_path)


@pytest.mark.parametrize("halves", [("A", "B"), ("Nebel", "clean"), ("night", "day")])
def test_pairs_under_unknown_names_are_not_taken_for_clean(
    tmp_path, hazy, dark, clean, halves
):
    save_pairs(tmp_path, halves, dark if "night" in halves else hazy, clean)
    with pytest.raises(unmurk.UnmurkError, match=r"0\.png and .*0\.png look like a"):
        Contents.of(tmp_path)


def test_namesakes_of_other_views_and_all_in_clean_are_photographs(tmp_path, clean):
    cameras = save_pairs(tmp_path / "two", ("cam1", "cam2"), clean, clean[:, ::-1])
    save_pairs(tmp_path / "one/clean", ("may", "june"), clean, clean)
    for root in (cameras, tmp_path / "one", tmp_path / "one/clean"):
        assert len(Contents.of(root).photos) == 8


def test_inputs_by_their_own_names_need_targets(tmp_path, hazy):
    for index in range(2):
        save(tmp_path / f"own/{index}_hazy.png", hazy[:64, :64])
    with pytest.raises(unmurk.UnmurkError, match=r"1_hazy\.png: no targets"):
        Contents.of(tmp_path)


@pytest.mark.parametrize("halves", [("before", "after"), ("misty", "clear")])
def test_everyday_names_make_pairs(tmp_path, hazy, clean, halves):
    (pairs,) = paired_sets(save_pairs(tmp_path, halves, hazy, clean)).values()
    assert {tuple(path.parent.name for path in pair) for pair in pairs} == {halves}


def test_inputs_that_share_a_target_are_held_out_together(tmp_path, hazy, clean):
    for index in range(4):
        part = np.s_[:64, 64 * index : 64 * index + 64]
        save(tmp_path / f"clear/000{index}.png", clean[part])
        for density in ("0.8_0.1", "0.9_0.2"):
            save(tmp_path / f"hazy/000{index}_{density}.png", hazy[part])

    library = Library.read(Contents.of(tmp_path), fine_tuning=True)

    (own,) = library.sets("haze")
    seen = {photo.pixels.tobytes() for photo in library.photos}
    assert (len(own.training), len(own.held_out)) == (6, 2)
    assert seen.isdisjoint(pair.clean.tobytes() for pair in own.held_out)


@pytest.mark.parametrize("name", ["pyramid", "drm-ir", "classifier"])
def test_the_recipes_describe_the_shipped_models(name):
    recipe = read_recipe(RECIPES / f"{name}.toml")
    kind = MODELS[name]
    assert replace(kind.config_type(), **recipe.config) == load_model(kind).config


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ('"pyramid"', '"unet"', "model must be"),
        ("[pyramid]", "[piramid]", r"\[pyramid\]"),
        ("steps = ", "steps = -", "steps must be a whole number"),
        ("[footage]", "[footag]", r"footag is not one of .*\[footage\]"),
        ("[footage]", "[[footage]]", "footage is not one of"),
        ("steps", "stepps", "stepps"),
        ("steps = ", "# ", "needs steps"),
        ("batch = ", "batch = '8' # ", "batch must be a number"),
        ("base_widths = ", "base_widths = [] # ", "base_widths"),
        ("base_widths", "colour", "colour"),
        ("[16, ", "[0, ", "base_widths"),
        ("[config]", "[config", "line"),
        ("batch = 6", "falling = 0", "falling must be"),
    ],
)
def test_a_bad_recipe_is_named_with_its_fault(tmp_path, right, wrong, cause):
    path = tmp_path / "mine.toml"
    path.write_text(SMALL_RECIPE.replace(right, wrong))
    with pytest.raises(unmurk.UnmurkError, match=f"mine.toml: .*{cause}"):
        read_recipe(path)


def test_a_recipe_adds_an_idle_finisher_to_weights_without_one():
    start = Path(__file__).parents[1] / "models/released/drm-ir-format-2.safetensors"
    grown = courses.starting_model(read_recipe(RECIPES / "drm-ir.toml"), start=start)
    old, picture = load_model(MODELS["drm-ir"], start), torch.rand(1, 3, 32, 32)
    reference = Reference.of(picture, picture, 32)

    assert grown.config == replace(old.config, finisher_width=16)
    assert grown(picture, reference)[-1].clean.equal(old(picture, reference)[-1].clean)


def test_a_recipe_cannot_resize_the_resnet():
    recipe = Recipe("classifier", FINE_TUNING["classifier"], {"widths": (8, 8)})
    with pytest.raises(unmurk.UnmurkError, match=r"widths must be \[64, 128, 256\]"):
        courses.starting_model(recipe, scratch=True)


def test_evaluate_scores_what_users_get(data):
    sheet = data / "sheet.jpg"
    result = CliRunner().invoke(
        app, ["evaluate", str(data / "haze"), "--sheet", str(sheet)]
    )

    (pairs,) = paired_sets(data / "haze").values()
    pixels = [[read_still(path).pixels for path in pair] for pair in pairs]
    expected = np.mean(
        [metrics.psnr(unmurk.dehaze(a) / 255, b / 255) for a, b in pixels]
    )
    assert result.output.splitlines()[1].split()[2] == f"{expected:.2f}"
    assert read_still(sheet).pixels.shape == (400, 1680, 3)
