import importlib
import os
import pickle
import pkgutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import astrosplit as asp
from astrosplit import kernels
from astrosplit.kernels import jit, machine_code, translation
from astrosplit.kernels.jit import kernel, step
from tests.kernels.both_ways import run_both_ways

STEPS = """
import numpy as np
from astrosplit.kernels.jit import step
FACTOR, TABLE = 2, np.array([0, 100])
@step
def scaled(x):
    return FACTOR * x + TABLE[0]
"""
KERNELS = """
import sys
import numpy as np
from astrosplit.kernels import jit
from steps import scaled
@jit.kernel
def total(values) -> int:
    result = 0
    for value in values:
        result += scaled(value)
    return result
small, large, compiled = np.ones(10, int), np.ones(10**6, int), []
jit.compile_listeners.append(lambda: compiled.append(1))
"""


class Project:
    """A kernel and its step in two files, with a cache of their own."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        (folder / "steps.py").write_text(STEPS)
        (folder / "sums.py").write_text(KERNELS)

    def start(self, code, **settings):
        paths = os.pathsep.join([str(self.folder), str(Path(asp.__file__).parents[1])])
        settings = {"PYTHONPATH": paths, "NUMBA_CACHE_DIR": str(self.cache)} | settings
        words = [sys.executable, "-B", "-c", "from sums import *\n" + textwrap.dedent(code)]
        return subprocess.Popen(words, env=os.environ | settings, stdout=subprocess.PIPE, text=True)

    def run(self, code, **settings):
        return output(self.start(code, **settings))

    def large(self, before="", **settings):
        """The mean of a large call, the number of compilations, and whether numba was imported."""
        call = "print(total(large) // 10**6, len(compiled), 'numba' in sys.modules)"
        return self.run(f"{before}\n{call}", **settings)

    def edit(self, name, old, new):
        """The file keeps its date, as it may when it is installed."""
        path = self.folder / name
        dated = path.stat()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, ns=(dated.st_atime_ns, dated.st_mtime_ns))


def output(process):
    try:
        printed = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    assert process.returncode == 0
    return printed.strip()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_a_small_call_needs_no_compiler(project):
    code = "print(total(small), {'numba', 'llvmlite'} & set(sys.modules))"
    assert project.run(code) == "20 set()"
    assert not project.cache.exists()


def test_stored_code_is_loaded_without_numba_until_a_step_or_constant_is_edited(project):
    assert [project.large(), project.large()] == ["2 1 True", "2 0 False"]
    for old, new, mean in [("2,", "3,", 3), ("[0, ", "[4, ", 7), ("x + T", "x - T", -1)]:
        project.edit("steps.py", old, new)
        assert project.large() == f"{mean} 1 True"
    project.edit("sums.py", "+=", "-=")
    assert project.large() == "1 1 True"


def test_code_is_not_shared_with_another_numba_or_processor_and_damage_is_mended(project):
    assert project.large() == "2 1 True"
    (stored,) = project.cache.glob("*/*/*")
    stored.write_bytes(stored.read_bytes()[:-40])
    assert [project.large(), project.large()] == ["2 1 True", "2 0 False"]

    asked = "from astrosplit.kernels import machine_code as m\n"
    asked += "print(bool(m.load(total.function, m.signature_of((large,)))))"
    assert project.run(asked) == "True"
    for other in [
        "llvmlite.__version__ = '9.0'",
        "np.__version__ = '9.0'",
        "llvmlite.binding.get_host_cpu_name = lambda: 'generic'",
        "llvmlite.binding.get_host_cpu_features = llvmlite.binding.FeatureMap",
    ]:
        assert project.run(f"import llvmlite.binding\n{other}\n{asked}") == "False", other
    assert project.run(asked, NUMBA_CPU_NAME="generic") == "False"
    (upgrade := project.folder / "numba-9.0.dist-info").mkdir()
    (upgrade / "METADATA").write_text("Name: numba\nVersion: 9.0\n")
    assert project.run(asked) == "False"


def test_many_small_calls_switch_to_machine_code(project):
    code = """
        calls = 0
        while not compiled:
            assert total(small) == 20
            calls += 1
        total.in_python = None
        print(calls > 100, total(small), len(compiled))
    """
    assert project.run(code) == "True 20 1"


def test_a_run_that_compiles_leaves_nothing_to_python_in_the_next(project):
    code = (
        "total(small.astype('i2')), total(large), total(small.astype('i4')); print(len(compiled))"
    )
    assert project.run(code) == "3"
    assert project.run(f"total.in_python = None; {code}") == "0"


def test_processes_and_threads_may_compile_at_once(project):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        print(set(ThreadPoolExecutor(8).map(total, [small, large] * 8)) == {20, 2 * 10**6})
        assert len(compiled) <= 1
    """
    assert list(map(output, [project.start(code) for _ in range(3)])) == ["True"] * 3
    assert len(list(project.cache.glob("*/*/*"))) == 1
    assert project.large() == "2 0 False"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_child_forked_during_a_compilation_can_run_and_compile(project):
    code = """
        import os, signal, threading
        started = threading.Event()
        jit.compile_listeners.append(started.set)
        threading.Thread(target=total, args=[large]).start()
        started.wait()
        if os.fork() == 0:
            signal.alarm(200)
            os._exit(total(large) + total(large.astype("i4")) != 4 * 10**6)
        print(os.wait()[1])
    """
    assert project.run(code) == "0"


def test_without_a_cache_each_process_compiles(project):
    project.cache.touch()  # a file in the way stops even root, as permissions would not
    assert [project.large(), project.large()] == ["2 1 True"] * 2


@step
def _ratio(a, b):
    return a / b


@kernel
def _mixture(small, grid, words, floats, scale: float) -> tuple[int, float, bool, np.uint64]:
    count, ratio, mark = 0, 0.0, np.uint64(0)
    for i in range(len(small)):
        count += small[i] * small[i] + (small[i] << 9) + np.int8(small[i])
        row = grid[i]
        count += row[0] * grid[i, 1] >> 8
        grid[i, 0] = np.int32(row[0] + row[1])
        mark = (mark * np.uint64(33) + words[i] + np.uint64(row[1])) >> np.uint64(1)
        ratio = floats[i] = _ratio(scale, floats[i])
    return count, ratio, count > 0, mark


@given(
    arrays("u1", 6),
    arrays("i4", (2, 6)),
    arrays("u8", 6),
    arrays("f8", 12, elements=st.floats(allow_nan=False)),
    st.floats(1, 9),
)
def test_overflow_division_and_strides_are_alike_both_ways(small, grid, words, floats, scale):
    with np.errstate(all="ignore"):
        ratios, sums = scale / floats[::-2], grid[0] + grid[1]
    products = sum(a * b >> 8 for a, b in grid.T.tolist())
    powers = sum(n * n + 512 * n for n in small.tolist()) + sum(small.view("i1").tolist())
    count, *_ = run_both_ways(_mixture, small, grid.T, words, floats[::-2], scale)
    assert count == products + powers
    assert (grid[0].tolist(), floats[::-2].tolist()) == (sums.tolist(), ratios.tolist())


@kernel
def _sum(values) -> int:
    total = 0
    for value in values:
        if value < 0:
            raise ValueError
        total += value
    return total


def test_unaligned_and_empty_arrays_are_read_both_ways():
    values = np.zeros(25, np.uint8)[1:].view(np.int64)
    values[:] = 1, 2, 3
    assert [run_both_ways(_sum, part) for part in (values, values[::2], values[:0])] == [6, 4, 0]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_exception_in_machine_code_is_not_lost():
    values = np.array([-1])
    with pytest.raises(RuntimeError, match="_sum failed"):
        _sum.compiled(machine_code.signature_of((values,)))(values)


def test_the_comparison_notices_a_difference():
    wrong = kernel(python=lambda values: 5)(_sum.function)
    with pytest.raises(AssertionError, match="other results"):
        run_both_ways(wrong, np.arange(3))


@pytest.mark.parametrize("value", [os, len, [1], np.zeros(10**6), np.zeros(9)[::2]])
def test_a_global_whose_changes_could_be_missed_is_refused(value):
    names = {"value": value}
    exec("def uses() -> None: value", names)
    with pytest.raises(TypeError, match="A kernel may use"):
        kernel(names["uses"]).compiled(())


def every_kernel():
    for module in pkgutil.iter_modules(kernels.__path__, "astrosplit.kernels."):
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, jit.Kernel):
                yield value


def test_every_kernel_can_be_named_and_pickled():
    found = set(every_kernel())
    assert len(found) > 20
    for own in found:
        assert pickle.loads(pickle.dumps(own)) is own
        assert translation.describe(own) == translation.describe(own.function)
        assert set(translation.result_types(own.function)) <= {int, float, bool, np.uint64}
