"""Folders of pictures, tables that list files, and copies."""

import io
import itertools
import os
import shlex
import struct
import subprocess
import sys
import zlib
from unittest import mock

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import astrosplit as asp
from astrosplit.columns import copies
from tests.oracles import components, ids_on_sides, same_partition, side
from tests.pictures import are_copies, files_in, noise, save, turns

TRAIN, _, TEST = ids_on_sides(12)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "fits", "npy"])
def test_class_folders_survive(split, tmp_path, suffix):
    names = [f"{'ab'[i % 2]}/{i}_{i}.5_-{i}.{suffix}" for i in range(12)]
    for name, pixels in zip(names, noise(12), strict=True):
        save(tmp_path / "in" / name, pixels)
    (tmp_path / "in/labels.csv").write_text("id\n1\n")
    pattern = f"{{kind}}/{{id}}_{{ra}}_{{dec}}.{suffix}"
    inputs = tmp_path / ("in/*/*" if suffix == "fits" else "in")
    run = split(inputs, "--from-name", pattern, "--id", "id", "--classes", "kind")
    assert run.report["columns"]["position, to check the ids"] == ["ra, dec (deg, assumed)"]
    assert run.report["classes"].keys() == {"a", "b"}
    for name in ("train", "test"):
        wanted = sorted(own for i, own in enumerate(names) if side(str(i)) == name)
        assert files_in(run.out / name) == wanted
        assert asp.load(run.out).paths(name) == [run.out / name / own for own in wanted]


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        (["train/a/1", "test/b/5"], ["a/1", "b/5"]),
        (["spiral/1", "round/5"], ["round/5", "spiral/1"]),
        (["train/1", "test/5"], ["1", "5"]),
        (["train/a/1", "test/a/1", "test/a/5"], ["test/a/1", "test/a/5", "train/a/1"]),
    ],
)
def test_several_folders_keep_their_names_only_where_needed(split, tmp_path, names, kept):
    for name, pixels in zip(names, noise(3), strict=False):
        save(tmp_path / f"{name}.png", pixels)
    folders = {tmp_path / name.partition("/")[0] for name in names}
    out = split(*folders, "--id", "filename", "--balance", "--test", 0.5).out
    assert sorted(files_in(out / "train") + files_in(out / "test")) == [f"{n}.png" for n in kept]


@pytest.mark.parametrize("suffix", ["png", "tif", "fits", "npy"])
def test_augmented_copies_leak_and_the_mending_command_parts_none(
    split, audit, tmp_path, suffix, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for i, picture in enumerate(noise(4, (6, 9) if suffix == "fits" else (6, 9, 3))):
        for k, turned in enumerate(turns(picture)):
            save(tmp_path / f"{'test' if k == i + 1 else 'train'}/{i}_{k}.{suffix}", turned)
    for name in ("train/blank_1", "test/blank_2"):
        save(tmp_path / f"{name}.{suffix}", np.full((6, 9), 7, np.uint8))
    reading = "--from-name", f"{{star}}_{{}}.{suffix}"
    found = audit("--train", "train", "--test", "test", *reading, html=True)
    leaks = pd.read_parquet(found.out / "leaks.parquet")
    assert (found.status, found.report["leaks"]["test_share"]) == (1, 0.8)
    assert [own[5] for own in leaks.file] == [own[6] for own in leaks.match_file] == list("0123")
    assert (found.out / "report.html").read_text().count("data:image/png") == 8

    command = found.report["leaks"]["command"]
    assert command in found.stdout
    mended = split(*shlex.split(command)[2:-2])
    assert mended.report["groups"] == 6
    assert (
        audit("--train", mended.out / "train", "--test", mended.out / "test", *reading).status == 0
    )
    waived = split("train", "test", "--id", "filename", "--no-pixels", *reading).report
    assert waived["groups"] == 34
    assert "--no-pixels" in str(waived["not_checked"])


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 7)), min_size=20, max_size=30))
def test_array_rows_are_grouped_as_by_brute_force(drawn):
    originals = noise(21, (4, 4, 2))
    originals[0] = 0
    stamps = np.array([turns(originals[i])[k] for i, k in drawn] + [*noise(9, (4, 4, 2), 1)])
    ids = {"id": np.arange(len(stamps))}
    result = asp.split(ids, asp.Sources("id"), companions=stamps, balance=True, test=0.5)
    wanted = components(np.array([[are_copies(a, b) for a in stamps] for b in stamps]))
    assert pd.factorize(result.groups)[0].tolist() == pd.factorize(wanted)[0].tolist()
    sides = {name: [getattr(result, name), *result.companions(name)] for name in ("train", "test")}
    assert not asp.audit(**sides).leaked


@pytest.mark.parametrize("name", ["stamps.h5", "stamps.fits", "stamps.npz"])
def test_images_in_a_column_link_their_rows_but_a_shared_psf_does_not(
    split, audit, tmp_path, name, partition_rows
):
    images = noise(12, (20, 20)).astype("f4")
    images[10] = images[0].T
    images[11] = images[1]
    images[11, 0, 0] += 1  # outside the middle
    columns = {"id": TRAIN[:8] + TEST[:4], "image": images, "psf": noise(2, (9, 9), 1)[[0, 1] * 6]}
    columns["set"] = np.array([b"train"] * 8 + [b"test"] * 4)
    if name.endswith("h5"):
        with h5py.File(tmp_path / name, "w") as root:
            root.update(columns)
    elif name.endswith("fits"):
        Table(columns).write(tmp_path / name)
    else:
        np.savez_compressed(tmp_path / name, **columns)
    run = split(tmp_path / name, "--id", "id")
    groups = run.assignments.group
    assert (run.report["groups"], groups[0]) == (11, groups[10])
    assert "'psf'" in str(run.report["not_checked"])
    leaks = pd.read_parquet(audit(tmp_path / name, "--split-column", "set").out / "leaks.parquet")
    assert leaks[["row", "match_row", "kind"]].values.tolist() == [[10, 0, "identical-pixels"]]


def test_a_copy_in_a_later_release_takes_the_side_of_its_original(
    split, csv, tmp_path, partition_rows
):
    def release(name, ids, stamps, *more):
        table, array = csv({"id": ids}, f"{name}.csv"), save(tmp_path / f"{name}.npy", stamps)
        return split(table, "--with", array, "--id", "id", *more)

    stamps = noise(12, (20, 20))
    stamps[7] = stamps[0]
    stamps[7, 0, 0] += 1  # equal in the middle only, and on the other side
    first = release("a", TRAIN[:6] + TEST[:2], stamps[:8])
    ids = [TEST[3], TRAIN[7], TRAIN[0], TEST[4]]
    later = release("b", ids, stamps[[1, 6, 0, 9], ::-1], "--previous", first.out)
    assert later.assignments.split.tolist() == ["train", "test", "train", "test"]
    assert asp.explain(later.out, TEST[3]).names == {"id": sorted(map(str, [TRAIN[1], TEST[3]]))}


def test_a_large_image_is_read_whole_only_if_its_middle_agrees(tmp_path):
    frames = noise(4, (600, 501)).astype("i2")
    frames[2] = frames[0]
    frames[2, 0, 0] += 1
    for i, frame in enumerate(frames):
        save(tmp_path / f"{i}.fits", frame)
    fits.CompImageHDU(frames[0].T).writeto(tmp_path / "4.fits.fz")
    with mock.patch.object(copies, "turn_prints", wraps=copies.turn_prints) as printed:
        groups = asp.split(tmp_path, asp.Sources("filename"), balance=True, test=0.5).groups
    assert pd.factorize(groups)[0].tolist() == [0, 1, 2, 3, 0]
    assert sum(call.args[0].size > 1000 for call in printed.call_args_list) == 3


@pytest.mark.filterwarnings("ignore:One source has")
def test_a_grey_picture_is_itself_in_any_mode(tmp_path):
    grey, other = noise(2)
    for mode in ("L", "P", "RGB", "RGBA"):
        Image.fromarray(grey).convert(mode).save(tmp_path / f"{mode}.png")
    save(tmp_path / "other.png", other)
    assert asp.split(tmp_path, asp.Sources("filename"), balance=True, test=0.5).report.groups == 2


def test_hugging_face_loads_class_folders_and_metadata(split, csv, tmp_path):
    pytest.importorskip("datasets")
    names = [f"{'ab'[i % 2]}/{star}.png" for i, star in enumerate(TRAIN[:4] + TEST[:2])]
    for name, pixels in zip(names, stamps := noise(6), strict=True):
        save(tmp_path / "in" / name, pixels)
    folders = split(tmp_path / "in", "--from-name", "{id}.png", "--id", "id").out
    csv({"file_name": names, "label": TRAIN[:4] + TEST[:2]}, "in/metadata.csv")
    listed = split(tmp_path / "in", "--files", "file_name", "--id", "label").out
    script = """
import sys, datasets
for folder in sys.argv[1:]:
    sides = datasets.load_dataset("imagefolder", data_dir=folder)
    test = [(own["label"], own["image"].getpixel((0, 0))) for own in sides["test"]]
    print(len(sides["train"]), test)
"""
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}
    printed = subprocess.check_output([sys.executable, "-c", script, folders, listed], env=offline)
    corners = stamps[4:, 0, 0].tolist()
    wanted = [f"4 {[*zip(labels, corners, strict=False)]}" for labels in ([0, 1], TEST)]
    assert printed.decode().splitlines() == wanted


def png_that_claims(width, height):
    Image.new("L", (1, 1)).save(stream := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + stream.getvalue()[24:29]
    return (
        stream.getvalue()[:12]
        + header
        + struct.pack(">I", zlib.crc32(header))
        + stream.getvalue()[33:]
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "does not know it"),
        (b"<html>Not found</html>", "does not know it"),
        (png_that_claims(9, 9)[:-20], "truncated"),
        (png_that_claims(10_000, 10_000), "claims 10,000 by 10,000 pixels"),
        (png_that_claims(10**6, 10**6), "exceeds limit"),
    ],
    ids=["empty", "a web page", "broken off", "large", "huge"],
)
@pytest.mark.filterwarnings("error")
def test_a_bad_picture_is_named(split, csv, tmp_path, content, cause):
    save(tmp_path / "in/good.png", noise(1)[0])
    csv(content, "in/bad.png")
    assert split(tmp_path / "in", "--id", "filename").refused("bad.png", cause, "--no-pixels")


def test_requests_that_pictures_cannot_meet(split, csv, tmp_path):
    for i, pixels in enumerate(noise(9)):
        save(tmp_path / f"in/{i}.png", pixels)
    folder, table = tmp_path / "in", csv({"id": range(9)})
    assert split(folder, "--overlap").refused("Only images with a FITS header")
    assert split(folder, table, "--id", "id").refused("mix pictures", "--files")
    assert split(table, "--with", folder / "1.png", "--id", "id").refused("--files")
    assert split(folder, "--id", "id", "--from-name", "J{id}.png").refused("nor do 8 other")
    assert split(folder, "--id", "filename", "--balance", "--format", "csv").refused("converted")
    result = asp.split(folder, asp.Sources("filename"), balance=True)
    save(folder / "3.png", noise(1, (9, 9))[0])
    with pytest.raises(asp.FileError, match=r"3\.png changed"):
        result.write(tmp_path / "late")
    assert not (tmp_path / "late").exists()


@pytest.mark.parametrize("name", ["labels.csv", "labels.parquet", "labels.fits"])
def test_listed_files_follow_their_rows_wherever_they_lie(
    split, audit, tmp_path, name, partition_rows
):
    home = tmp_path / "data/set"
    paths = ["a/1.png", "./b/1.png", "outside/data/1.png", "../1.png", "../../1.png"]
    paths += ["a/../2.png", str(tmp_path / "far/1.png"), "curve.txt"]
    for path, pixels in zip(paths[:-1], noise(7), strict=True):
        save(home / path, pixels)
    (home / "curve.txt").write_text("1 2\n")
    paths += ["b/../curve.txt", ""]
    table = Table({"id": TRAIN[:3] + TEST[:3] + TRAIN[3:5] + TEST[3:5], "path": paths})
    table.write(home / name) if name != "labels.parquet" else table.to_pandas().to_parquet(
        home / name
    )
    before = files_in(tmp_path)

    run = split(home / name, "--id", "id", "--files", "path", "--copy")
    assert [own for own in files_in(tmp_path) if not own.startswith("out0/")] == before
    assert run.assignments.group[7] == run.assignments.group[8]
    stored, wanted = asp.load(run.out), dict(zip(table["id"], paths, strict=True))
    for own in ("train", "test"):
        rows = getattr(stored, own)
        for star, cell, path in zip(rows["id"], rows["path"], stored.paths(own), strict=True):
            if wanted[star]:
                assert (run.out / own / cell).read_bytes() == (home / wanted[star]).read_bytes()
                assert path.is_relative_to(run.out / own) or cell == paths[6]
            assert (path is None) == (not wanted[star])
    assert len(files_in(run.out / "train") + files_in(run.out / "test")) == 8 + 2
    sides = "--train", run.out / "train", "--test", run.out / "test"
    assert audit(*sides, "--files", "path").status == 0


def test_tables_in_several_folders_keep_them_and_a_pattern_makes_paths(split, csv, tmp_path):
    for folder, ids, stamps in (("a", TRAIN[:2], noise(2)), ("b", TEST[:2], noise(2, seed=1))):
        csv({"id": ids, "n": [0, 1]}, f"{folder}/{folder}.csv")
        for n, pixels in enumerate(stamps):
            save(tmp_path / f"{folder}/images/{n}.png", pixels)
            save(tmp_path / f"images/{ids[n]}.png", pixels)
    out = split(tmp_path / "[ab]/*.csv", "--id", "id", "--files", "images/{n}.png").out
    assert files_in(out / "test") == ["b/b.csv", "b/images/0.png", "b/images/1.png"]
    above = "--files", "../images/{id}.png", "--balance", "--test", 0.5
    (path,) = asp.load(out := split(tmp_path / "a/a.csv", "--id", "id", *above).out).paths("test")
    assert path.is_relative_to(out / "test")
    assert path.resolve() == tmp_path / f"images/{asp.load(out).test.id[0]}.png"


def test_a_missing_file_is_named_and_a_file_on_two_sides_leaks(split, audit, csv, tmp_path):
    table = csv(
        {"id": [1, 2, 3], "path": ["a.txt", "a.txt", "b.txt"], "set": ["train", "test", "test"]}
    )
    csv("text", "a.txt")
    assert split(table, "--id", "id", "--files", "path").refused("'b.txt' in row 2", str(table))
    assert split(table, "--id", "id", "--files", "pth").refused("Did you mean 'path'")
    csv("text", "b.txt")
    leaks = audit(table, "--split-column", "set", "--files", "path").report["leaks"]
    assert (leaks["kinds"]["same-file"], leaks["examples"][0]["match_row"]) == (1, 0)
    assert "--id path" in leaks["command"]


def test_pictures_take_their_class_and_position_from_a_table_that_follows(split, csv, tmp_path):
    ids = np.arange(20)
    for i, pixels in enumerate(noise(20)):
        save(tmp_path / f"in/{i}.jpg", pixels)
    labels = csv(
        {"GalaxyID": ids[::-1], "kind": ids % 2, "ra": ids // 2, "dec": 5}, "in/labels.csv"
    )
    flags = "--from-name", "{GalaxyID}.jpg", "--id", "GalaxyID", "--with", labels
    run = split(tmp_path / "in", *flags, "--stratify", "kind", "--radius", "1arcsec")
    assert (run.report["groups"], run.report["classes"]["1"]["test"]) == (10, 2)
    stored = asp.load(run.out)
    (rows,) = stored.companions("test")
    assert sorted(rows.GalaxyID) == sorted(int(own.stem) for own in stored.test)
    assert list(stored.assign(tmp_path / "in/*.jpg")) == run.assignments.split.tolist()


def test_copies_keep_the_sides_of_last_digits_and_share_a_fold():
    stamps, ids = noise(100), {"id": np.arange(100)}
    stamps[95] = stamps[10]
    result = asp.split(ids, asp.Sources("id", by_digits=True), companions=stamps)
    assert result.test["id"].tolist() == [*range(20), 95]
    for _, tested in asp.folds(ids, asp.Sources("id"), companions=stamps):
        assert (10 in tested) == (95 in tested)


@pytest.mark.parametrize("names", [["X"], ["X", "y"]])
@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 3), (40,)])
def test_an_array_for_each_side_is_audited_by_its_rows_and_mended(
    audit, split, tmp_path, names, shape
):
    stamps, flags = noise(40, shape), []
    stamps[30:] = stamps[:10, ::-1]
    for name, rows in (("train", slice(30)), ("test", slice(30, 40))):
        for kind, values in zip(names, (stamps, np.arange(40) % 2), strict=False):
            flags += f"--{name}", save(tmp_path / f"{kind}_{name}.npy", values[rows])
    run = audit(*flags)
    assert (run.status, run.report["leaks"]["kinds"]["identical-pixels"]) == (1, 10)
    mended = split(*shlex.split(run.report["leaks"]["command"])[2:-2])
    assert same_partition(mended.assignments.group, np.arange(40) % 30)
    assert audit("--train", mended.out / "train", "--test", mended.out / "test").status == 0
    assert asp.audit(train=stamps[:30], test=stamps[30:]).leaks.test_share == 1


def test_a_set_with_no_id_is_split_by_its_pixels_and_a_turn_changes_no_side(split, tmp_path):
    def sides(name, stamps):
        np.savez(tmp_path / name, images=stamps, label=np.arange(40) % 2)
        return split(tmp_path / name, "--id", "pixels")

    stamps = noise(40)
    first, turned = sides("a.npz", stamps), sides("b.npz", np.rot90(stamps, axes=(1, 2))[::-1])
    assert list(first.assignments.split) == list(turned.assignments.split[::-1])
    tested = stamps[first.assignments.split == "test"]
    np.testing.assert_array_equal(asp.load(first.out).test["images"], tested)
    for i, own in enumerate(stamps):
        save(tmp_path / f"in/{i:02}.png", own)
    assert split(tmp_path / "in", "--id", "pixels").assignments.split.equals(
        first.assignments.split
    )


def test_copies_are_found_in_a_table_that_borrows_its_classes(split, csv, tmp_path):
    stamps = noise(20)
    np.savez(tmp_path / "set.npz", id=np.arange(40), images=np.concatenate([stamps, stamps]))
    labels = csv({"id": range(40), "kind": ["a", "b"] * 20})
    run = split(tmp_path / "set.npz", "--with", labels, "--id", "id", "--stratify", "kind")
    assert same_partition(run.assignments.group, np.arange(40) % 20)


@pytest.mark.parametrize("is_embedded", [True, False])
def test_copies_in_a_column_of_hugging_face_images(split, audit, tmp_path, is_embedded):
    stamps = [*noise(20), *(np.rot90(own) for own in noise(10))]
    paths = [save(tmp_path / f"in/{i}.png", own) for i, own in enumerate(stamps)]
    cells = [{"bytes": own.read_bytes() * is_embedded or None, "path": str(own)} for own in paths]
    table = pd.DataFrame({"id": range(31), "image": [*cells, {"bytes": b"a sound", "path": None}]})
    for name, rows in (("all", table), ("train", table[:20]), ("test", table[20:])):
        rows.to_parquet(tmp_path / f"{name}.parquet", row_group_size=7)
    groups = [*range(20), *range(10), 20]
    assert same_partition(split(tmp_path / "all.parquet", "--id", "id").assignments.group, groups)
    run = audit(
        "--train", tmp_path / "train.parquet", "--test", tmp_path / "test.parquet", html=True
    )
    assert (run.out / "report.html").read_text().count("data:image/png") == 20
    rows = pytest.importorskip("datasets").Dataset.from_pandas(table).select(range(30, -1, -1))
    assert same_partition(asp.split(rows, asp.Sources("id")).groups, groups[::-1])


def test_a_row_may_list_a_file_for_each_band(split, csv, tmp_path):
    ids, stamps = [*TRAIN, *TEST], iter(noise(48))
    for band, name in itertools.product("gr", ids):
        save(tmp_path / f"{band}/{name}.png", next(stamps))
    table = csv({"id": ids, "file": [f"../g/{own}.png" for own in ids]}, "tables/labels.csv")
    out = split(table, "--id", "id", "--files", "file", "--files", "../r/{id}.png").out
    found = [[(p.parent.name, int(p.stem)) for p in own] for own in asp.load(out).paths("test")]
    assert found == [[("g", own), ("r", own)] for own in TEST]
    assert len(files_in(out / "test")) == 2 * len(TEST) + 1
    assert "--files file" in split(table, "--id", "id").stdout


def test_what_a_folder_loses_or_would_confuse_a_loader_with_is_mentioned(split, tmp_path):
    for i, own in enumerate(noise(24)):
        save(tmp_path / f"in/{'train' if i % 3 else 'test'}/{i}.{'png' if i else 'bmp'}", own)
    assert split(tmp_path / "in", "--radius", "1arcsec").refused("--from-name")
    report = split(tmp_path / "in", "--id", "filename", "--balance").report
    assert any("1 other file" in own and "0.bmp" in own for own in report["not_checked"])
    assert any("folders called test, train" in own for own in report["findings"])


def test_many_pictures_are_read_by_further_processes(split, tmp_path, monkeypatch):
    monkeypatch.setenv("ASTROSPLIT_THREADS", "2")
    monkeypatch.setattr(copies, "_FILES_FOR_A_PROCESS", 10)
    for i, own in enumerate([*noise(20), *noise(10)[:, ::-1]]):
        save(tmp_path / f"in/{i:02}.png", own)
    with mock.patch.object(copies, "opened_pixels", side_effect=AssertionError):
        groups = split(tmp_path / "in", "--id", "filename").assignments.group
    assert same_partition(groups, np.arange(30) % 20)
    (tmp_path / "in/07.png").write_bytes(b"no picture")
    assert split(tmp_path / "in", "--id", "filename").refused("07.png")
