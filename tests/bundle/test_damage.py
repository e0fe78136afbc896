"""Bundles and tuning files that are damaged, and zip files that are no bundles."""

import io
import json
import zipfile
from types import SimpleNamespace

import pytest

import gemmary
from gemmary.bundle.tuning import Choice, Tuning, parse_tuning
from gemmary.bundle.writer import Built, is_our_bundle, write_bundle
from gemmary.loading import open_bundle
from gemmary.output import Output
from support import TINY, source_of

CHOICE = Choice("H100", "a problem", "a kernel", False, 2, 5.5)


@pytest.fixture
def small(tmp_path):
    program = source_of(TINY).kernels("op", None)[0].name
    built = Built(program, "sm_90a", "source", b"cubin", 1, 0)
    write_bundle(path := tmp_path / "small.zip", [], {}, [built], {}, [], Tuning())
    return program, path.read_bytes()


def flips(data, places):
    for place in places:
        for bit in range(8):
            yield data[:place] + bytes([data[place] ^ 1 << bit]) + data[place + 1 :]


def zip_of(*names, start=b""):
    with zipfile.ZipFile(buffer := io.BytesIO(start), "a") as archive:
        for name in names:
            archive.writestr(name, "{}" * 100)
    return buffer.getvalue()


def test_every_bit_of_the_headers_and_the_directory(small):
    program, whole = small
    archive = zipfile.ZipFile(io.BytesIO(whole))
    places = [*range(archive.start_dir, len(whole))]
    for each in archive.infolist():
        places += range(each.header_offset, each.header_offset + 30 + len(each.filename))
    refused = 0
    for damaged in flips(whole, places):
        assert is_our_bundle(damaged)
        try:
            opened = open_bundle(SimpleNamespace(read_bytes=io.BytesIO(damaged).read))
        except gemmary.BundleError:
            refused += 1
        else:
            assert opened.cubin(program, ["sm_90a"]) == b"cubin"
    assert refused > len(places)


def test_a_bundle_cut_anywhere_is_still_ours(small):
    assert all(is_our_bundle(small[1][:length]) for length in range(len(small[1])))


def test_a_zip_file_of_the_users_stops_a_build(small, tmp_path):
    theirs = zip_of("index.json", "notes.txt")
    added_to = zip_of("notes.txt", start=small[1])
    for data in (theirs, theirs[:200], zip_of("index.json"), zip_of(), added_to):
        (tmp_path / "kernels.zip").write_bytes(data)
        with (
            pytest.raises(gemmary.BuildError, match=r"did not write .*kernels\.zip"),
            Output(tmp_path).claimed(),
        ):
            pass


def test_every_bit_of_a_tuning_file():
    whole, refused = Tuning([CHOICE]).to_json().encode(), 0
    assert parse_tuning(whole, "t.json").choices == [CHOICE]
    for damaged in flips(whole, range(len(whole))):
        try:
            assert len(parse_tuning(damaged, "t.json").choices) == 1
        except gemmary.BundleError:
            refused += 1
    assert refused > len(whole)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("transposed", '"false"'),
        ("slices", "1e999"),
        ("slices", "2.5"),
        ("slices", "-1"),
        ("microseconds", "NaN"),
        ("microseconds", "9" * 400),
        ("kernel", "null"),
    ],
    ids=lambda text: text[:12],
)
def test_a_choices_wrong_value_is_named(field, value):
    choice = json.dumps(CHOICE._asdict() | {field: "?"}).replace('"?"', value)
    with pytest.raises(gemmary.BundleError, match=f"choice 1 has {field}: .*must be"):
        parse_tuning(f'{{"format": 1, "choices": [{choice}]}}'.encode(), "t.json")


def test_another_file_is_not_quoted_whole():
    with pytest.raises(gemmary.BundleError, match="not a tuning file") as refusal:
        parse_tuning(b"\x89PNG" * 10_000, "t.json")
    assert len(str(refusal.value)) < 300
