"""Paired folders as people lay them out. Only names matter, so the files are empty."""

import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unmurk.errors import UnmurkError, UnmurkWarning
from unmurk.training.folders import paired_sets, pictures_in, task_hint

pytestmark = pytest.mark.filterwarnings("error::unmurk.errors.UnmurkWarning")

STRAYS = "Thumbs.db", ".DS_Store", "._1.jpg", "notes.txt", "__MACOSX/hazy/1.jpg"


def lay_out(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def found(root):
    return {
        tuple(path.relative_to(root).as_posix() for path in pair)
        for pairs in paired_sets(root).values()
        for pair in pairs
    }


@pytest.mark.parametrize(
    ("degraded", "clean", "task"),
    [
        ("hazy/{}.png", "GT/{}.JPG", "haze"),
        ("our485/low/{}.png", "our485/high/{}.png", "low-light"),
        ("input/{}.webp", "target/{}.tif", None),
        ("input/{}.png", "no_rain/{}.png", "rain"),
        ("input/{}_hazy.png", "target/{}.png", "haze"),
        ("rain/rain-00{}.png", "norain/norain-00{}.png", "rain"),
        ("rain/norain-{}x2.png", "norain/norain-{}.png", "rain"),
        ("rainy/rain-{}.png", "norain-{}.png", "rain"),
        ("rainy_image/{}_14.jpg", "ground_truth/{}.jpg", "rain"),
        ("data/{}_rain.png", "gt/{}_clean.png", "rain"),
        ("Train/Low/low0000{}.png", "Train/Normal/normal0000{}.png", "low-light"),
        ("Low Light/{}.png", "Ground Truth/{}.png", "low-light"),
        ("dark/{}.png", "GroundTruth/00{}.png", "low-light"),
        ("hazy_images/{}.png", "clear_images/{}.png", "haze"),
        ("HazyImages/{}.png", "GTImages/{}.png", "haze"),
        ("foggy/{}.png", "haze-free/{}.png", "haze"),
        ("hazy_train/{}.png", "ground-truth/{}.png", "haze"),
        ("hazy/0{}_outdoor_hazy.jpg", "GT/0{}_outdoor_GT.JPG", "haze"),
        ("hazy/high_street{}_hazy.jpg", "GT/high_street{}_GT.jpg", "haze"),
        ("hazy/000{}_0.8_0.2.jpg", "clear/000{}.png", "haze"),
        ("hazy/{}/thick.jpg", "clear/{}.png", "haze"),
        ("hazy/part{0}/a{0}.jpg", "clear/a{}.png", "haze"),
        ("NH-HAZE/0{}_hazy.png", "NH-HAZE/0{}_GT.png", "haze"),
        ("rain-{}.png", "norain-{}.png", "rain"),
        ("{}_dark.png", "{}.png", "low-light"),
        ("{}.png", "{}gt.png", None),
        ("scene{}/hazy.png", "scene{}/gt.png", "haze"),
        ("hazy/Cafe\N{COMBINING ACUTE ACCENT}{}.png", "GT/CAFÉ{}.png", "haze"),
    ],
)
def test_usual_layouts(tmp_path, degraded, clean, task):
    pairs = {(degraded.format(n), clean.format(n)) for n in (1, 2, 10, 11)}
    lay_out(tmp_path, [name for pair in pairs for name in pair])
    for folder in {path.parent for path in pictures_in(tmp_path)}:
        lay_out(folder, STRAYS)
    assert found(tmp_path) == pairs
    assert {task_hint(each) for each in [tmp_path, *paired_sets(tmp_path)]} == {task}


@pytest.mark.parametrize(
    "layout",
    ["{split}/{half}/1.png", "{half}/{split}/1.png", "{split}_{half}/1.png"],
)
def test_splits_with_the_same_file_names_are_kept_apart(tmp_path, layout):
    pairs = {
        tuple(layout.format(split=split, half=half) for half in ("hazy", "GT"))
        for split in ("train", "test")
    }
    assert found(lay_out(tmp_path, [name for pair in pairs for name in pair])) == pairs


@pytest.mark.parametrize(
    ("pairs", "others"),
    [
        ("hazy/1_1_0.9.png:clear/1.png hazy/1_2_0.7.png:clear/1.png", "trans/1_1.png"),
        ("hazy/low/1.png:GT/1.png hazy/high/1.png:GT/1.png", ""),
        ("rain-1.png:norain-1.png", "rainstreak-1.png rainregion-1.png"),
        ("lq/a_rain.png:hq/a_rain.png lq/a_clear.png:hq/a_clear.png", ""),
        ("haze/own/input/1.png:haze/own/target/1.png", "clean/1.png"),
        ("low-light/low/1.png:low-light/high/1.png", "clean/1.png"),
        ("rain/rain-1.png:rain/norain-1.png", "clean/1.png"),
        ("", "low_tide.jpg high_tide.jpg a.jpg b.jpg c.jpg d.jpg e.jpg"),
        ("", "rain_forest/1.jpg high_alps/1.jpg"),
        ("", "train_hazy/1.jpg test_GT/1.jpg"),
        ("", "hazy/1.jpg dehazed/1.jpg"),
    ],
)
def test_names_that_could_mislead(tmp_path, pairs, others):
    expected = {tuple(pair.split(":")) for pair in pairs.split()}
    lay_out(tmp_path, [*(name for pair in expected for name in pair), *others.split()])
    assert found(tmp_path) == expected


@pytest.mark.parametrize(
    ("named", "others"),
    [
        ("hazy/2.png", "hazy/1.png GT/1.png"),
        ("hazy/10.png", "GT/1.png"),
        ("hazy/IMG_1_2.png", "hazy/IMG_1.png GT/IMG_1.png"),
        ("hazy/1_23_hazy.png", "GT/12_3_GT.png"),
        ("lq/low_tide.png", "lq/high_tide.png hq/high_tide.png"),
        ("hazy/test/1.png", "hazy/train/1.png GT/train/1.png"),
        ("hazy/test/1.png hazy/train/1.png GT/1.png", ""),
        ("02_hazy.png", "01_hazy.png 01_GT.png"),
        ("01_hazy.png", "02_GT.png"),
        ("hazy/1.png GT/1.jpg GT/1.png", ""),
        ("hazy/1.png hazy/1.jpg GT/1.png", ""),
        ("hazy/1_hazy.png GT/1_GT.png GT/1_clear.png", ""),
        ("hazy/1_2_0.9.png GT/1.png GT/1_2.png", ""),
        ("hazy/1_2.png GT/1.png GT/2.png", "hazy/1_1.png"),
        ("hazy/1/2.png GT/1.png GT/2.png", ""),
    ],
)
def test_a_missing_or_doubtful_partner_is_named(tmp_path, named, others):
    lay_out(tmp_path, f"{named} {others}".split())
    with pytest.raises(UnmurkError) as raised:
        paired_sets(tmp_path)
    assert all(str(tmp_path / name) in str(raised.value) for name in named.split())


def test_three_halves_are_named(tmp_path):
    with pytest.raises(UnmurkError, match="which two of hazy, GT, clear"):
        paired_sets(lay_out(tmp_path, ["hazy/1.png", "GT/1.png", "clear/1.png"]))


def test_what_is_left_out_is_named(tmp_path):
    names = "train/hazy/1.png", "train/GT/1.png", "train/GT/2.png", "test/hazy/3.png"
    with pytest.warns(UnmurkWarning, match=r"test.hazy and .*2\.png: left out"):
        assert found(lay_out(tmp_path, names)) == {names[:2]}


def test_sets_of_different_tasks_give_no_hint(tmp_path):
    lay_out(tmp_path, ["a/hazy/1.png", "a/GT/1.png", "b/low/1.png", "b/high/1.png"])
    assert [task_hint(tmp_path / name) for name in ("", "a", "c")] == [
        None,
        "haze",
        None,
    ]


def test_links_are_followed_but_not_in_circles(tmp_path):
    lay_out(tmp_path, ["disk/1.png", "set/GT/1.png", "set/GT/folder.png/notes.txt"])
    (tmp_path / "set/hazy").symlink_to(tmp_path / "disk")
    (tmp_path / "set/GT/up").symlink_to(tmp_path / "set")
    assert found(tmp_path / "set") == {("hazy/1.png", "GT/1.png")}


scenes = st.lists(
    st.tuples(
        st.sampled_from(["", "img", "été_", "湖", "low tide "]), st.integers(0, 120)
    ),
    min_size=2,
    max_size=8,
    unique=True,
)


@given(
    scenes=scenes,
    folders=st.sampled_from([("hazy", "GT"), ("Low/a", "Normal/a"), ("b/lq", "b/hq")]),
    naming=st.sampled_from(
        [("{}", "{}"), ("{}_hazy", "{}_GT"), ("rain-{}", "norain-{}"), ("{}_0.8", "{}")]
    ),
    respell=st.sampled_from(
        [str, str.upper, lambda s: unicodedata.normalize("NFD", s)]
    ),
)
def test_each_input_gets_its_own_scene_or_an_error(
    tmp_path_factory, scenes, folders, naming, respell
):
    pairs = [
        (
            f"{folders[0]}/{naming[0].format(f'{word}{number}')}.jpg",
            f"{folders[1]}/{respell(naming[1].format(f'{word}{number}') + '.png')}",
        )
        for word, number in scenes
    ]
    root = lay_out(tmp_path_factory.mktemp("set"), sum(pairs, STRAYS))
    assert found(root) == set(pairs)

    (root / pairs[0][1]).unlink()
    with pytest.raises(UnmurkError) as raised:
        paired_sets(root)
    assert pairs[0][0].rpartition("/")[2] in str(raised.value)


def test_it_loads_no_heavy_library():
    script = "import sys, unmurk.training.folders; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
