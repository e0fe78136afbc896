"""Ctrl-C, forks and full disks, in the middle of an emulated call."""

import multiprocessing
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest

import gemmary
from gemmary.emulator import machine
from gemmary.hardware.elements import ELEMENTS, Element
from gemmary.locks import thread_lock
from support import ROOT, TINY, exact_product, operation_of, wait_until, whole_numbers

A, B, BIAS = whole_numbers(40, 256), whole_numbers(24, 256).T, whole_numbers(24)


def test_ctrl_c_stops_a_launch_of_a_stored_bundle():
    layer = gemmary.load(ROOT / "tests/fixtures/format1/kernels.zip", device="emulator")["layer"]
    a, out = np.ones((2**17, 256), np.float16), np.zeros((2**17, 24), np.float16)
    plan = layer.plan(a, abs(B), bias=BIAS, scale=1, out=out, kernel=layer.kernels[0])

    def interrupt():
        wait_until(lambda: out[::64, 0].any())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            plan.run()
    finally:
        signal.signal(signal.SIGINT, handler)
    written = out.copy()
    d, _ = layer(A, B, bias=BIAS, scale=1, kernel=layer.kernels[0])
    assert (d == np.maximum(exact_product(A, B) + BIAS, 0)).all()
    assert (out == written).all() and not out[:, 0].all()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_waits_for_no_thread_of_its_parent():
    operation = operation_of(TINY, "emulator")
    operation(A, B)
    held = [thread_lock("the emulator"), getattr(Element.size, "lock", threading.Lock())]
    ready, done = threading.Event(), threading.Event()

    def hold():
        with held[0], held[1]:
            ready.set()
            done.wait()

    def child():
        assert replace(ELEMENTS["f16"]).size == 2 and (operation(A, B) == exact_product(A, B)).all()

    threading.Thread(target=hold).start()
    ready.wait()
    process = multiprocessing.get_context("fork").Process(target=child)
    try:
        process.start()
        wait_until(lambda: process.exitcode is not None)
        assert process.exitcode == 0
    finally:
        done.set()
        process.kill()


def test_a_temporary_folder_that_fails_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(gemmary.DeviceError, match=r"from .*gone: .*Set TMPDIR"):
        machine.entry_point_of(b"a kernel")
