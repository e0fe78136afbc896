import csv

import pytest

from gemmary.cli.problems import workload_rows
from support import catalog_of, manifest_of

OPERATION = (
    "{element: f16, layout_b: col, kernels: [{mainloop: multistage, "
    "tile: [32x32x32, 32x64x32], split_k: parallel}]}"
)


@pytest.fixture
def profile(cli, write, tmp_path, device):
    def run(*options):
        output = tmp_path / "results.csv"
        manifest = write(manifest_of(OPERATION))
        status, said = cli("profile", manifest, "--device", device, "--output", output, *options)
        records = list(csv.DictReader(output.read_text().splitlines())) if output.exists() else []
        return status, said, records

    return run


def test_lists_and_ranges_multiply(profile, tmp_path, device):
    status, said, records = profile(
        *("--m=8:40:16,50", "--n=24", "--k=128", "--alpha=2", "--beta=0,-1.5", "--batch_count=2"),
        *("--split_k_slices=3", "--plot", tmp_path / "plot.svg"),
    )
    assert status == 0 and "2 of 50x24x128" in said and "_ms_32x" in said
    assert [(r["m"], r["beta"]) for r in records] == [
        (m, beta) for m in ("8", "24", "40", "50") for beta in ("0", "-1.5")
    ]
    assert {r["disposition"] for r in records} == {"passed"}
    assert "<svg" in (tmp_path / "plot.svg").read_text()
    figures = (
        "microseconds",
        "tflops",
        "gigabytes_per_second",
        "share_of_floor",
        "ratio",
        "driver",
    )
    assert all(bool(records[1][name]) == (device == "cuda") for name in figures)


def test_each_matching_kernel_is_profiled(profile):
    status, _, records = profile("--m=9", "--n=9", "--k=40", "--kernels=*32x32x32_w*,*32x64x32_w*")
    assert status == 0 and len({record["kernel"] for record in records}) == len(records) == 2


@pytest.mark.parametrize(
    ("options", "status", "reason"),
    [
        (["--kernels=nothing"], 2, "No kernel or operation matches"),
        (["--kernels=op", "--layout_b=row"], 2, "none has the operation, element"),
        (["--element=f32"], 1, "no kernel here with the element f32"),
        (["--element=f61"], 2, "Try f16"),
        (["--m=8:4"], 2, "first:last:step"),
        (["--m=1:2:3:4"], 2, "first:last:step"),
        (["--m=1:1000", "--n=1:1000"], 2, "shorter lists"),
        (["--alpha=much"], 2, "not a number"),
        (["--alpha=1j"], 1, "cannot hold"),
        (["--plot=plot.doc"], 2, ".png"),
    ],
)
@pytest.mark.parametrize("device", ["emulator"])
def test_there_is_always_a_reason(options, status, reason, profile):
    outcome = profile("--m=8", "--n=8", "--k=8", *options)
    assert outcome[0] == status and reason in " ".join(outcome[1].split())


def test_a_workloads_settings_reach_the_call(profile, write):
    saved = "op,m,n,k,batch_size,beta,split_k_slices,notes\nop,8,8,128,2,-1.5,2,x\nop,8,8,8,,1j,,"
    status, said, (ran, refused) = profile("--workload", write(saved, "w.csv"))
    assert status == 0 and "w.csv: these columns are ignored: notes." in said
    assert (ran["batch"], ran["beta"], ran["disposition"]) == ("2", "-1.5", "passed")
    assert ran["split_k_slices"] == "2" and "cannot hold" in refused["refusal"]


def test_an_operation_without_alpha_and_beta_takes_only_1_and_0(write):
    signatures = catalog_of(manifest_of("{element: f16, epilogue: convert}")).signatures
    path = write("op,m,n,k,alpha,beta\nOP,8,8,8,1,0\nop,8,8,8,2,1", "w.csv")
    rows = workload_rows(path, None, signatures)
    assert [(row.alpha, row.beta) for row in rows] == [(None, None), (2, 1)]
