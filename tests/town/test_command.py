import pytest

from dawn_agent.cli import main
from dawn_agent.data.geopackage import read_map
from dawn_agent.data.maps import map_file
from dawn_agent.town.folder import FORMAT, read_manifest
from dawn_agent.town.generate import DESIGNS, write_town

ONLY_VAL = ["train_scenes=0", "val_scenes=4", "test_scenes=0", "two_stage_scenes=0"]


def contents(root, pattern="*"):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob(pattern) if path.is_file()}


def town(root, *options):
    return main(["town", f"output_dir={root}", *ONLY_VAL, *options])


def test_a_seed_fixes_a_split_whatever_the_others_hold(small_town, tmp_path):
    assert town(tmp_path, "seed=3") == 0
    city = DESIGNS["val"].city
    mine = {name: data for name, data in contents(tmp_path).items() if "_val" in name or city in name}
    assert {name.rpartition(".")[2] for name in mine} == {"jpg", "pkl", "gpkg", "yaml"}
    assert mine == {name: data for name, data in contents(small_town).items() if "_val" in name or city in name}
    assert [path.name for path in (tmp_path / "splits").iterdir()] == ["town_val.yaml"]


def test_a_town_is_replaced_whole_and_other_files_stay(tmp_path):
    assert town(tmp_path, "seed=1") == 0
    tokens, pictures = set(read_manifest(tmp_path)["kinds"]), contents(tmp_path, "*.jpg")
    (tmp_path / "notes.txt").write_text("mine")
    assert town(tmp_path, "seed=2") == 0
    manifest = read_manifest(tmp_path)
    assert (manifest["format"], manifest["seed"], manifest["scenes"]) == (FORMAT, 2, {"town_val": 4})
    assert not tokens & set(manifest["kinds"])
    assert not set(pictures.values()) & set(contents(tmp_path, "*.jpg").values())
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_an_interrupted_run_keeps_the_old_town(tmp_path):
    def interrupt(scenes):
        raise KeyboardInterrupt

    assert town(tmp_path) == 0
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        write_town(tmp_path, 1, {"val": 2}, advance=interrupt)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("maps/real.gpkg", "x", "is not a town"),
        (".hidden", "x", "is not a town"),
        ("town.json", '{"mayor": 1}', "is not the manifest of a town"),
        ("town.json", "{", "is not the manifest of a town"),
    ],
)
def test_a_folder_that_is_no_town_is_left_alone(name, text, message, tmp_path, capsys):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    assert town(tmp_path) == 1
    assert message in capsys.readouterr().err
    assert contents(tmp_path) == {name: text.encode()}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("seed=-1", "seed must be a whole number"),
        ("seed=true", "seed must be a whole number"),
        ("test_scenes=1.5", "test_scenes must be a whole number"),
        ("train_scenes=200001", "from 0 to 200000"),
        ("two_stage_scenes=3", "must be even"),
        ("val_scenes=0", "nothing to write"),
        ("output_dir=null", "Give output_dir"),
        ("scenes=3", "Bad option"),
    ],
)
def test_bad_options_are_named_before_anything_is_written(option, message, tmp_path, capsys):
    arguments = dict(item.split("=") for item in [f"output_dir={tmp_path / 'new'}", *ONLY_VAL, option])
    assert main(["town", *(f"{key}={value}" for key, value in arguments.items())]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_padding_grows_the_map_and_changes_no_log(small_town, tmp_path):
    assert town(tmp_path, "seed=3", "val_scenes=0", "test_scenes=24", "map_roads=12") == 0
    plain, padded = (read_map(map_file(root / "maps", DESIGNS["test"].city)) for root in (small_town, tmp_path))
    assert len(padded.ids) > 3 * len(plain.ids)
    assert contents(tmp_path, "*_test_*.pkl") == contents(small_town, "*_test_*.pkl")
