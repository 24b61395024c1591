"""Rarely used members load on first use, and are then like any other."""

import pickle
import pkgutil
import subprocess
import sys

import pytest

import refs
from refs.core.namespaces import _DEFERRING, load_deferred

FIRST_USES = {
    "a namespace": "assert refs.fft.fft and 'refs._deferred' not in sys.modules",
    "a method": "assert refs.ones(8).stft(4, return_complex=True).shape == (3, 9)",
    "dir": "assert {'stft', 'fft', 'sin_', '_foreach_add'} <= set(dir(refs))",
    "a star": "from refs import *; assert stft and fft and add and _foreach_add",
    "a pickle": f"assert pickle.loads({pickle.dumps(refs.stft)}) is refs.stft",
    "threads": "list(ThreadPoolExecutor(4).map(getattr, [refs] * 3 + [refs.Tensor], "
    "['stft', 'fft', '__all__', 'stft']))",
    "decomp": "import decomp; from refs.core.ref import REFS; count = len(REFS); "
    "refs.core.namespaces.load_deferred(); assert len(REFS) == count and 'stft' in REFS",
}


@pytest.mark.parametrize("use", FIRST_USES)
def test_a_deferred_member_loads_on_its_first_use(use):
    code = (
        "import pickle, sys, refs; from concurrent.futures import ThreadPoolExecutor\n"
        "assert not hasattr(refs, '__wrapped__')\n"
        "assert not [m for m in sys.modules if m.endswith(('._deferred', 'refs.fft'))]\n"
    )
    subprocess.run([sys.executable, "-c", code + FIRST_USES[use]], check=True)


@pytest.mark.parametrize("name", ["no_such_op", "no.such", ""])
def test_a_missing_name_is_an_attribute_error(name):
    with pytest.raises(AttributeError, match="module 'refs' has no attribute"):
        getattr(refs, name)


def test_no_module_hides_a_deferred_op_of_its_name():
    load_deferred()
    for package in map(sys.modules.get, _DEFERRING):
        modules = {module.name for module in pkgutil.iter_modules(package.__path__)}
        deferred = vars(package._deferred)
        assert [name for name in modules if callable(deferred.get(name))] == []
