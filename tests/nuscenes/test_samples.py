import json
import pickle
import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dawn_agent.data.nuscenes import NuScenes
from dawn_agent.data.nuscenes_infos import OBSTACLES, read_infos
from dawn_agent.data.pickles import load_pickle
from dawn_agent.errors import DawnError


def matrix(record, name):
    rotation, result = np.asarray(record[f"{name}_rotation"]), np.eye(4)
    result[:3, :3] = rotation if rotation.ndim == 2 else Rotation.from_quat(np.roll(rotation, -1)).as_matrix()
    result[:3, 3] = record[f"{name}_translation"]
    return result


def length_first(boxes):
    return np.column_stack([boxes[:, [0, 1, 2, 4, 3, 5]], -boxes[:, 6] - np.pi / 2])


def assert_same(ours, theirs, tolerance):
    assert (ours.tokens, ours.images) == (theirs.tokens, theirs.images)
    for name in ("times", "starts", "kinds"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in ("poses", "speeds", "boxes", "intrinsics", "camera_to_ego"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=0, atol=tolerance)


def test_every_keyframe_with_a_full_future_is_a_sample(real):
    assert (len(real.keyframes.tokens), len(real.clips)) == (81, 69)
    assert [(s.log.name, s.frame) for s in real.clips] == [
        *(("scene-0103", frame) for frame in range(34)),
        *(("scene-0916", frame) for frame in range(35)),
    ]


def test_the_releases_windows_have_a_full_history_and_start_every_sixth_keyframe(mini):
    assert [s.frame for s in NuScenes.open(mini, ["windows=release"]).clips] == [3, 9, 15, 21, 27, 33] * 2


def test_the_first_frame_repeats_where_history_is_short(street):
    seen = street.open().by_token["s2f1"].observation()
    assert [frame.name for frame in seen.frames] == ["s2f0.jpg"] * 3 + ["s2f1.jpg"]
    np.testing.assert_allclose(seen.history, [[-2, 0, 0]] * 3 + [[0, 0, 0]], atol=1e-6)


def test_a_gap_in_the_file_is_never_bridged(street):
    del street.infos[8]
    assert [s.token for s in street.open("scene_filter.log_names=[scene-0001]").clips] == ["s1f0", "s1f1"]


def test_the_order_of_the_file_does_not_matter(street):
    before = [(s.token, s.poses(-3, 6).tolist()) for s in street.open().clips]
    np.random.default_rng(0).shuffle(street.infos)
    assert [(s.token, s.poses(-3, 6).tolist()) for s in street.open().clips] == before


def test_nothing_after_a_keyframe_reaches_its_status(copy, real):
    for frame in (0, 1, 17):
        now = copy.infos[frame]["timestamp"]
        bus = json.loads((real.locations.data_root / "can_bus/scene-0103_pose.json").read_text())
        changed = [m if m["utime"] <= now else m | {"vel": [99, 9, 9], "accel": [9, 9, 9]} for m in bus]
        (copy.path / "can_bus/scene-0103_pose.json").write_text(json.dumps(changed))
        moved = [info | {"ego2global_translation": [0, 0, 0]} for info in copy.infos[frame + 1 : 40]]
        ours = NuScenes.open(copy.save(copy.infos[: frame + 1] + moved)).clips[frame].observation()
        for name in ("velocity", "acceleration", "history"):
            np.testing.assert_array_equal(getattr(ours, name), getattr(real.clips[frame].observation(), name))


def test_the_speed_without_the_bus_is_close_to_the_buss(real):
    assert [s.frame for s in real.clips if not s.from_bus] == [0, 0]
    errors = [real.keyframes.speeds[s.rows[0]] - s.observation().velocity[0] for s in real.clips if s.from_bus]
    assert np.abs(errors).mean() < 0.15
    assert np.abs(errors).max() < 0.4


def test_missing_can_poses_are_refused_unless_nuscenes_has_none(street):
    (street.path / "can_bus/scene-0002_pose.json").unlink()
    with pytest.raises(DawnError, match="no CAN poses for 1 scenes: scene-0002"):
        street.open()
    table = street.path / "v1.0-mini/scene.json"
    table.write_text(table.read_text().replace('"scene-0002', '"scene-0161'))
    samples = street.open("scene_filter.log_names=[scene-0161]").clips
    assert not any(s.from_bus for s in samples)
    np.testing.assert_allclose([s.log.dynamics[s.frame] for s in samples], [[4, 0, 0, 0]] * 6, atol=1e-5)


@pytest.mark.parametrize(("west", "command"), [(2.1, 0), (1.9, 1), (-1.9, 1), (-2.1, 2)])
def test_the_command_is_the_side_that_the_car_is_on_after_three_seconds(street, west, command):
    street.infos[6]["ego2global_translation"][0] -= west
    assert [s.observation().command.argmax() for s in street.open().clips[:2]] == [command, 1]


def test_real_vehicles_point_where_they_go(real, mini):
    """The file's velocities are a witness of the box convention that the reader does not use."""
    keyframes, cosines = real.keyframes, []
    for row, info in enumerate(load_pickle(mini)["infos"]):
        kept = np.isin(info["gt_names"], OBSTACLES)
        boxes = keyframes.boxes[keyframes.starts[row] : keyframes.starts[row + 1]]
        to_ego = matrix(info, "lidar2ego")
        centres = np.einsum("ij,nj->ni", to_ego[:2, :3], info["gt_boxes"][kept, :3]) + to_ego[:2, 3]
        np.testing.assert_allclose(boxes[:, :2], centres, atol=1e-9)
        velocity = np.einsum("ij,nj->ni", to_ego[:2, :2], info["gt_velocity"][kept])
        speed = np.nan_to_num(np.hypot(*velocity.T))
        moving = (speed > 3) & (info["gt_names"][kept] == "car")
        cosines += ((velocity * boxes[:, 2:4]).sum(1)[moving] / speed[moving]).tolist()
    assert len(cosines) > 50
    assert np.median(cosines) > 0.999
    cars = keyframes.boxes[keyframes.kinds == OBSTACLES.index("car")]
    assert (cars[:, 4] > cars[:, 5]).all()


def test_both_box_conventions_give_the_same_boxes_and_a_mixture_is_refused(copy, real):
    newer = [info | {"gt_boxes": length_first(info["gt_boxes"])} for info in copy.infos]
    assert_same(read_infos(copy.save(newer)), real.keyframes, 1e-9)
    with pytest.raises(DawnError, match="no one convention"):
        read_infos(copy.save(newer[:40] + copy.infos[40:]))


def test_the_layout_of_mmdetection3d_1_1(copy, real):
    classes = [*OBSTACLES[::-1], "traffic_cone"]

    def converted(info):
        camera = info["cams"]["CAM_FRONT"]
        image = {"img_path": camera["data_path"].rpartition("/")[2], "timestamp": camera["timestamp"] / 1e6}
        image["cam2img"] = camera["cam_intrinsic"].tolist()
        image["cam2ego"] = matrix(camera, "sensor2ego").astype(np.float32).tolist()
        image["lidar2cam"] = np.linalg.inv(matrix(camera, "sensor2lidar")).astype(np.float32).tolist()
        labels = [classes.index(name) if name in classes else -1 for name in info["gt_names"]]
        boxes = length_first(info["gt_boxes"]).tolist()
        return {
            "token": info["token"],
            "timestamp": info["timestamp"] / 1e6,
            "ego2global": matrix(info, "ego2global").astype(np.float32).tolist(),
            "lidar_points": {"lidar2ego": matrix(info, "lidar2ego").astype(np.float32).tolist()},
            "images": {"CAM_FRONT": image},
            "instances": [{"bbox_3d": box, "bbox_label_3d": label} for box, label in zip(boxes, labels)],
        }

    about = {"version": "v1.0-mini", "categories": {name: n for n, name in enumerate(classes)} | {"animal": -1}}
    file = copy.path / "new.pkl"
    file.write_bytes(pickle.dumps({"metainfo": about, "data_list": [converted(info) for info in copy.infos]}))
    assert_same(read_infos(file), real.keyframes, 2e-4)


def test_the_keys_that_uniad_and_vad_add_change_nothing(copy, real):
    added = {"prev": "", "next": "", "scene_token": "x", "frame_idx": 0, "can_bus": np.full(18, 99.0)}
    added |= {"fut_traj": np.zeros((0, 16, 2)), "gt_ins_tokens": np.array(["a"]), "fut_valid_flag": True}
    added |= {"gt_ego_fut_cmd": np.float32([1, 0, 0]), "gt_ego_lcf_feat": np.full(9, 99, np.float32)}
    theirs = NuScenes.open(copy.save([info | added for info in copy.infos], "vad_nuscenes_infos_temporal_val.pkl"))
    assert_same(theirs.keyframes, real.keyframes, 0)
    for name in ("dynamics", "commands"):
        np.testing.assert_array_equal(getattr(theirs.clips[0].log, name), getattr(real.clips[0].log, name))


def test_where_the_file_the_tables_and_the_bus_are_found(street, tmp_path, monkeypatch):
    file = street.save()
    apart = shutil.copy(file, tmp_path / "apart.pkl")
    with pytest.raises(DawnError, match=r"sample\.json does not exist. Give data_root"):
        NuScenes.open(apart)
    shutil.move(street.path / "can_bus", tmp_path / "can_bus")
    assert len(NuScenes.open(apart, data_root=street.path).clips) == 12
    assert len(NuScenes.open(file.name, data_root=street.path).clips) == 12
    monkeypatch.setenv("OPENSCENE_DATA_ROOT", str(street.path))
    assert len(NuScenes.open(apart).clips) == 12
    monkeypatch.setenv("OPENSCENE_DATA_ROOT", str(tmp_path / "navsim"))
    shutil.move(tmp_path / "can_bus", tmp_path / "a, bus")
    assert len(NuScenes.open(file, [f"can_bus_path={tmp_path}/a, bus"]).clips) == 12


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("scene_filter.tokens=[s1f0, s1f11]", "no sample to evaluate for these tokens: s1f11"),
        ("scene_filter.log_names=[scene-9]", "these log_names: scene-9"),
        ("scene_filter.tokens=s1f0", "must be a list"),
        ("scene_filter.tokens=[]", "has no sample that 6 more keyframes follow"),
        ("scene_filter.max_scenes=0", "at least 1"),
        ("windows=sparse", "must be all or release"),
        ("scene_filter.has_route=true", "no setting scene_filter.has_route"),
    ],
)
def test_bad_overrides(street, override, message):
    with pytest.raises(DawnError, match=message):
        street.open(override)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda infos: infos.clear(), "holds no sample"),
        (lambda infos: infos.append(infos[3]), "more than once: s1f3"),
        (lambda infos: infos[3].pop("gt_boxes"), "with annotations: it has no 'gt_boxes'"),
        (lambda infos: infos[3].update(gt_names=np.array(["car"])), "is not a nuScenes infos file"),
        (lambda infos: infos[3]["gt_boxes"].fill(np.nan), "not finite.*: s1f3"),
        (lambda infos: infos[3].update(ego2global_rotation=[0, 0, 0, 0]), "not finite.*: s1f3"),
        (lambda infos: infos[3].update(token="other"), "lack 1 samples.*: other"),
        (lambda infos: infos[0]["cams"]["CAM_FRONT"].update(timestamp=10**12), "past speed for s1f0"),
    ],
)
def test_bad_files(street, spoil, message):
    spoil(street.infos)
    with pytest.raises(DawnError, match=message):
        street.open()


def test_a_can_file_saved_another_way_gives_the_same_status(copy, real):
    file = copy.path / "can_bus/scene-0103_pose.json"
    messages = [dict(reversed(message.items())) for message in json.loads(file.read_text())[::-1]]
    file.write_text(json.dumps(messages, indent=2).replace("\n", "\r\n") + "\n", "utf-8-sig")
    np.testing.assert_array_equal(copy.open().clips[0].log.dynamics, real.clips[0].log.dynamics)


@pytest.mark.parametrize(
    "spoil", [lambda text: text[:-1], lambda text: "", lambda text: text.replace("[4,", "[NaN,"), str.upper]
)
def test_bad_can_files(street, spoil):
    file = street.path / "can_bus/scene-0002_pose.json"
    file.write_text(spoil(file.read_text()))
    with pytest.raises(DawnError, match=r"scene-0002_pose\.json is not a pose file"):
        street.open()
